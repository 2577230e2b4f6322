#include <fmt/ranges.h>

#include "shoal/framework/atomic.h"
#include "shoal/framework/error.h"
#include "shoal/framework/launch.h"
#include "shoal/framework/reduce.h"
#include "shoal/layers/moe/aux_loss.h"

namespace shoal {
namespace {

template <class Count>
struct AddCounts {
  static constexpr Index kRun = 256;

  const Count* counts;
  Index rows, cols;
  std::int64_t* totals;

  void launch(Device& device) const { for_each(device, ceil_div(rows, kRun) * cols, *this); }

  SHOAL_HOST_DEVICE void operator()(Index i) const {
    const Index first = i / cols * kRun;
    std::int64_t total = 0;
    for (Index r = first; r < smaller(first + kRun, rows); ++r) {
      total += counts[r * cols + i % cols];
    }
    atomic_add(totals + i % cols, total);
  }
};

struct FindFractions {
  const std::int64_t* counts;
  const std::int64_t* dispatched;  // Optional, as is the next.
  const double* mask_sum;
  double unmasked_tokens;
  float least_tokens;
  AuxLoss::Results* results;
  float* fractions;

  SHOAL_HOST_DEVICE void operator()(Index expert) const {
    const double local = mask_sum != nullptr ? *mask_sum : unmasked_tokens;
    const double tokens = dispatched != nullptr ? static_cast<double>(*dispatched) : local;
    const double clipped = larger<double>(tokens, least_tokens);
    fractions[expert] = static_cast<float>(static_cast<double>(counts[expert]) / clipped);
    if (expert == 0) {
      const bool scales = dispatched != nullptr && mask_sum != nullptr;
      results->tokens = static_cast<float>(clipped);
      results->scale = scales ? static_cast<float>(tokens / larger<double>(local, least_tokens)) : 1;
    }
  }
};

struct FindLoss {
  AuxLoss::Slopes slopes;
  const float* column_sums;
  Index experts;
  AuxLoss::Results* results;

  SHOAL_HOST_DEVICE void operator()(Index /*only*/, Lanes lanes) const {
    const float loss = lanes.sum(experts, [&](Index e) { return column_sums[e] * slopes(e); });
    if (lanes.leader()) {
      results->loss = results->scale * loss;
    }
  }
};

struct PutSlopes {
  AuxLoss::Slopes slopes;
  float loss_gradient;
  GradTensor d_probabilities;

  SHOAL_HOST_DEVICE void operator()(Index t, Index e) const {
    d_probabilities.put(t, e, loss_gradient * slopes(e));
  }
};

void check(const AuxLossInputs& inputs) {
  const Tensor& probabilities = inputs.probabilities;
  const std::vector<Index>& shape = inputs.assignments_shape;
  require(probabilities.cols > 0, "aux loss: the probabilities have no columns");
  require(
      (shape.size() == 1 || shape.size() == 2) && shape.back() == probabilities.cols && shape.front() >= 0,
      "aux loss: the assignments have shape [{0}], but [{1}] or [rows, {1}] is needed",
      fmt::join(shape, ", "), probabilities.cols);
  if (inputs.token_mask) {
    require(count_of(*inputs.token_mask) == probabilities.rows,
            "aux loss: the token mask has {} entries for {} tokens", inputs.token_mask->size(),
            probabilities.rows);
  }
  require(inputs.dispatched_tokens == nullptr || !(inputs.token_mask || inputs.dispatch_token_mask),
          "aux loss: give the count of tokens or their masks, not both");
  require(inputs.experts >= 1 && inputs.top_k >= 1,
          "aux loss: experts and top_k must be at least 1, not {} and {}", inputs.experts, inputs.top_k);
  require(inputs.least_tokens > 0, "aux loss: the least count of tokens must be above 0, not {}",
          inputs.least_tokens);
}

}  // namespace

AuxLoss::AuxLoss(Device& device)
    : device_(device),
      results_(device, 1),
      fractions_(device),
      column_sums_(device),
      counts_(device),
      mask_sum_(device) {}

void AuxLoss::count(const AuxLossInputs& inputs) {
  check(inputs);
  const Index tokens = inputs.probabilities.rows;
  const Index columns = inputs.probabilities.cols;
  factor_ = static_cast<float>(inputs.experts) / static_cast<float>(inputs.has_groups ? inputs.top_k : 1);
  FindFractions find{inputs.assignments,
                     inputs.dispatched_tokens,
                     nullptr,
                     static_cast<double>(tokens * columns) / static_cast<double>(inputs.experts),
                     inputs.least_tokens,
                     results_.data(),
                     fractions_.resize(columns)};
  const bool has_rows = inputs.assignments_shape.size() == 2;
  const auto& dispatched = inputs.dispatch_token_mask;
  counts_.resize(has_rows || dispatched ? columns + 1 : 0);
  counts_.fill_bytes(0);
  if (has_rows) {
    AddCounts<std::int64_t>{inputs.assignments, inputs.assignments_shape.front(), columns, counts_.data()}
        .launch(device_);
    find.counts = counts_.data();
  }
  if (dispatched) {
    AddCounts<std::uint8_t>{dispatched->data(), count_of(*dispatched), 1, counts_.data() + columns}.launch(
        device_);
    find.dispatched = counts_.data() + columns;
  }
  // Two masks of one length are of the same tokens.
  if (inputs.token_mask && !(dispatched && count_of(*dispatched) == tokens)) {
    find.mask_sum = mask_sum_.resize(1);
    mask_sum_.fill_bytes(0);
    // A Tensor has no read-only kind.
    add_sum(device_, {const_cast<float*>(inputs.token_mask->data()), 1, tokens, tokens}, mask_sum_.data());
  }
  for_each(device_, columns, find);
}

void AuxLoss::evaluate(const Tensor& probabilities) {
  column_sums_.resize(probabilities.cols);
  column_sums_.fill_bytes(0);
  add_column_sums(device_, probabilities, column_sums_.data());
  for_rows(device_, 1, FindLoss{slopes(), column_sums_.data(), probabilities.cols, results_.data()});
}

void AuxLoss::backward(float loss_gradient, const GradTensor& d_probabilities) const {
  const Tensor& shape = d_probabilities.tensor;
  for_each(device_, shape.rows, shape.cols, PutSlopes{slopes(), loss_gradient, d_probabilities});
}

}  // namespace shoal
