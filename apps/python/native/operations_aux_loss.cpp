#include <cmath>

#include "operands.h"
#include "operations.h"
#include "shoal/layers/moe/aux_loss.h"

namespace shoal::python {
namespace {

constexpr Index kAny = Borrowed::kAny;

template <class T, class Test>
void require_each(Device& device, const Borrowed& array, std::string_view wanted, const Test& is_good) {
  const std::vector<T> values = array.to_host<T>(device);
  if (const auto bad = std::ranges::find_if_not(values, is_good); bad != values.end()) {
    refuse("{}: expected {}, found {} at {}", array.name(), wanted, *bad, bad - values.begin());
  }
}

// The arguments of a forward or a backward pass.
class AuxLossCall {
 public:
  // `experts` is 0 for as many as there are columns.
  AuxLossCall(nb::handle probabilities, nb::handle assignments, nb::handle token_mask,
              nb::handle dispatch_token_mask, Index experts, Index top_k, bool has_groups, float least_tokens)
      : site_(site_of_own(gpu_of(probabilities, "probabilities"))),
        probabilities_(borrow_matrix(probabilities, "probabilities", site_)),
        assignments_(assignments, "assignments", site_),
        token_mask_(borrow_if_given(token_mask, "token_mask", site_)),
        dispatch_token_mask_(borrow_if_given(dispatch_token_mask, "dispatch_token_mask", site_)) {
    const Tensor matrix = probabilities_.matrix();
    const bool has_rows = assignments_.shape().size() >= 2;
    assignments_.expect_type({"int64"});
    assignments_.expect_shape(has_rows ? std::vector{kAny, matrix.cols} : std::vector{matrix.cols});
    inputs_ = {.probabilities = matrix,
               .assignments = assignments_.data<std::int64_t>(),
               .assignments_shape = assignments_.shape(),
               .experts = experts > 0 ? experts : matrix.cols,
               .top_k = top_k,
               .has_groups = has_groups,
               .least_tokens = least_tokens};
    if (token_mask_) {
      token_mask_->expect_type({"float32"}).expect_shape({matrix.rows});
      inputs_.token_mask.emplace(token_mask_->data<float>(), token_mask_->size());
    }
    if (dispatch_token_mask_) {
      dispatch_token_mask_->expect_type({"bool", "uint8"}).expect_shape({kAny});
      inputs_.dispatch_token_mask.emplace(dispatch_token_mask_->data<std::uint8_t>(),
                                          dispatch_token_mask_->size());
    }
  }

  nb::tuple forward(nb::handle make) const {
    ResultMaker results(make, site_);
    const Borrowed loss = results.add({}, "float32");
    const Borrowed tokens = results.add({}, "float32");
    const Borrowed fractions = results.add({inputs_.probabilities.cols}, "float32");
    run_alone(site_, [&] {
      Device& device = site_.device();
      check_contents();
      const LoadableMatrix probabilities(device, probabilities_);
      AuxLoss operation(device);
      operation.count(inputs_);
      operation.evaluate(probabilities.view());
      device.copy(loss.data<float>(), &operation.results()->loss, loss.bytes());
      device.copy(tokens.data<float>(), &operation.results()->tokens, tokens.bytes());
      device.copy(fractions.data<float>(), operation.fractions(), fractions.bytes());
      device.synchronize();
    });
    return results.all();
  }

  nb::tuple backward(float gradient, nb::handle make) const {
    ResultMaker results(make, site_);
    const Tensor d_probabilities = results.add(probabilities_.shape(), probabilities_.type()).matrix();
    run_alone(site_, [&] {
      check_contents();
      AuxLoss operation(site_.device());
      operation.count(inputs_);
      operation.backward(gradient, {d_probabilities});
      site_.device().synchronize();
    });
    return results.all();
  }

 private:
  void check_contents() const {
    // So that their sum cannot overflow.
    constexpr Index kMostTotal = Index{1} << 62;
    const Index most = kMostTotal / std::max<Index>(assignments_.size(), 1);
    Device& device = site_.device();
    require_each<Index>(device, assignments_, fmt::format("counts of 0 to {}", most),
                        [most](Index count) { return count >= 0 && count <= most; });
    if (token_mask_) {
      require_each<float>(device, *token_mask_, "finite numbers of at least 0",
                          [](float weight) { return std::isfinite(weight) && weight >= 0; });
    }
    if (dispatch_token_mask_) {
      require_each<std::uint8_t>(device, *dispatch_token_mask_, "0 or 1",
                                 [](std::uint8_t flag) { return flag <= 1; });
    }
  }

  const Site& site_;
  Borrowed probabilities_, assignments_;
  std::optional<Borrowed> token_mask_, dispatch_token_mask_;
  AuxLossInputs inputs_;
};

}  // namespace

void bind_aux_loss(nb::module_& module) {
  using nb::arg;
  nb::class_<AuxLossCall>(module, "AuxLossCall")
      .def(nb::init<nb::handle, nb::handle, nb::handle, nb::handle, Index, Index, bool, float>(),
           arg("probabilities"), arg("assignments"), arg("token_mask").none(),
           arg("dispatch_token_mask").none(), arg("experts"), arg("top_k"), arg("has_groups"),
           arg("least_tokens"))
      .def("forward", &AuxLossCall::forward)
      .def("backward", &AuxLossCall::backward);
}

}  // namespace shoal::python
