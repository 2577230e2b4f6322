#include "shoal/framework/launch_columns.h"
#include "shoal/layers/dense/concat.h"
#include "shoal/layers/dense/cross.h"
#include "shoal/layers/dense/linear.h"

namespace shoal {
namespace {

struct Gated {
  Tensor values, bias, gates;

  SHOAL_HOST_DEVICE Pack value(Index r, Index c) const {
    return bias.present() ? load(values, r, c) + load(bias, 0, c) : load(values, r, c);
  }
};

struct GateForward {
  Gated in;
  Tensor residual, y;

  SHOAL_HOST_DEVICE void operator()(Index r, Index c) const {
    const Pack added = residual.present() ? load(residual, r, c) : Pack();
    store(y, r, c, in.value(r, c) * load(in.gates, r, c) + added);
  }
};

struct GateBackward {
  Gated in;
  Tensor dy;
  GradTensor d_values, d_gates;
  bool gates_are_residual;

  // Returns the bias's term.
  SHOAL_HOST_DEVICE Pack operator()(Index r, Index c) const {
    const Pack gradient = load(dy, r, c);
    const Pack of_value = gradient * load(in.gates, r, c);
    const Pack of_gate = gradient * (in.value(r, c) + (gates_are_residual ? 1.0F : 0.0F));
    store(d_values, r, c, of_value);
    store(d_gates, r, c, of_gate);
    return of_value;
  }
};

// y = values * gates. With a third input, y = (values + b) * gates + that. The bias is here and not with the
// product that makes the values, so that its gradient takes no pass of its own.
class Gate final : public Layer {
 public:
  explicit Gate(Setup& setup) : bias_runs_(setup.graph().device()) {
    setup.works_on_any_rows();
    const Index width = setup.common_input_width();
    if (setup.input_count() == 3) {
      bias_ = &setup.parameter("bias", {width}, {});
      gates_are_residual_ = setup.input(1) == setup.input(2);
      setup.passes_gradient_to(2);
    }
    setup.output(width, setup.widest_input_type());
    setup.keep_input(0);
    setup.keep_input(1);
  }

  void forward(const Pass& pass) override {
    const Tensor y = pass.output();
    for_packs(pass.device(), y.rows, y.cols,
              GateForward{inputs(pass), bias_ != nullptr ? pass.input(2) : Tensor{}, y});
  }

  void backward(const Pass& pass) override {
    Device& device = pass.device();
    const Tensor dy = pass.output_grad();
    const GateBackward sweep{inputs(pass), dy, pass.grad(0), pass.grad(1), gates_are_residual_};
    if (bias_ == nullptr) {
      for_packs(device, dy.rows, dy.cols, sweep);
      return;
    }
    sum_runs(device, dy.rows, sweep, bias_runs_.resize(run_count(device, dy.rows), dy.cols));
    pass.beside([&] { add_runs(device, bias_runs_.view(), pass.gradient(*bias_)); });
    if (!gates_are_residual_) {
      pass.pass_gradient(2);
    }
  }

 private:
  Gated inputs(const Pass& pass) const {
    return {pass.input(0), bias_ != nullptr ? pass.master(*bias_) : Tensor{}, pass.input(1)};
  }

  const Parameter* bias_ = nullptr;
  bool gates_are_residual_ = false;
  TensorBuffer bias_runs_;
};

}  // namespace

Value make_multiply(LayerSpec& spec) {
  spec.expect_inputs(2);
  return spec.add<Gate>();
}

Value make_cross(LayerSpec& spec) {
  const Index layers = spec.options.integer("layers", 1, {1, 64});
  const Index rank = spec.options.integer("rank", 0, {0, kMostWidth});
  const Value first = joined_inputs(spec);
  const Index width = spec.graph.info(first).width;
  Value x = first;
  for (Index layer = 0; layer < layers; ++layer) {
    const auto times = [&](Value input, std::string_view part, Index to) {
      const Linear::Config config{to, Initializer::xavier_uniform(spec.graph.info(input).width, to)};
      return spec.add_part<Linear>(fmt::format("{}.{}", layer, part), {input}, config);
    };
    const Value mixed = rank == 0 ? times(x, "full", width) : times(times(x, "down", rank), "up", width);
    x = spec.add_part<Gate>(std::to_string(layer), {mixed, first, x});
  }
  return x;
}

}  // namespace shoal
