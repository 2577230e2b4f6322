// A gate by which a context, such as the user, turns each column of x up or down:
//
//   y = x * most * sigmoid(context W + b)
#include "shoal/engine/extension.h"

namespace {

using shoal::GradTensor;
using shoal::Index;
using shoal::Tensor;

// A kernel is a struct whose call handles one element. It runs on the CPU and on the GPU, in fp32 and bf16.
struct GateForward {
  Tensor x, products, bias;
  Tensor shares, y;
  float most;

  SHOAL_HOST_DEVICE void operator()(Index row, Index column) const {
    const float logit = products(row, column) + (bias.present() ? bias(0, column) : 0.0F);
    const float share = shoal::sigmoid(logit);
    shares.set(row, column, share);
    y.set(row, column, x(row, column) * most * share);
  }
};

struct GateBackward {
  Tensor x, shares, dy;
  GradTensor dx;
  Tensor d_logits;
  float most;

  SHOAL_HOST_DEVICE void operator()(Index row, Index column) const {
    const float share = shares(row, column);
    const float slope = dy(row, column) * most * share;
    dx.put(row, column, slope);
    d_logits.set(row, column, slope * x(row, column) * (1.0F - share));
  }
};

class Gate final : public shoal::Layer {
 public:
  Gate(shoal::Setup& setup, shoal::Options& keys)
      : most_(static_cast<float>(keys.number("most", 2, {1, 100}))) {
    setup.expect_inputs(2);
    const Index width = setup.input_width(kX);
    const Index context_width = setup.input_width(kContext);
    setup.output(width);
    setup.keep_input(kX);
    setup.keep_input(kContext);

    weight_ = &setup.parameter("weight", {context_width, width},
                               shoal::Initializer::xavier_uniform(context_width, width));
    if (keys.flag("bias", true)) {
      bias_ = &setup.parameter("bias", {width}, shoal::Initializer{});
    }
    products_ = setup.scratch(width, shoal::Lifetime::forward);
    shares_ = setup.scratch(width, shoal::Lifetime::saved);
    d_logits_ = setup.scratch(width, shoal::Lifetime::backward);
  }

  void forward(const shoal::Pass& pass) override {
    const Tensor y = pass.output();
    const Tensor products = pass.scratch(products_);
    const Tensor bias = bias_ != nullptr ? pass.weight(*bias_) : Tensor{};
    shoal::gemm(pass.device(), pass.input(kContext), pass.weight(*weight_), GradTensor{products});
    shoal::for_each(pass.device(), y.rows, y.cols,
                    GateForward{pass.input(kX), products, bias, pass.scratch(shares_), y, most_});
  }

  void backward(const shoal::Pass& pass) override {
    shoal::Device& device = pass.device();
    const Tensor dy = pass.output_grad();
    const Tensor d_logits = pass.scratch(d_logits_);
    // The inputs' gradients come in their order, since both may be one value.
    shoal::for_each(device, dy.rows, dy.cols,
                    GateBackward{pass.input(kX), pass.scratch(shares_), dy, pass.grad(kX), d_logits, most_});
    shoal::gemm(device, d_logits, shoal::transposed(pass.weight(*weight_)), pass.grad(kContext));

    shoal::gemm(device, shoal::transposed(pass.input(kContext)), d_logits, pass.grad(*weight_));
    if (bias_ != nullptr) {
      shoal::add_column_sums(device, d_logits, pass.grad(*bias_).tensor.row<float>(0));
    }
  }

 private:
  static constexpr int kX = 0;
  static constexpr int kContext = 1;

  float most_;
  const shoal::Parameter* weight_ = nullptr;
  const shoal::Parameter* bias_ = nullptr;
  shoal::Scratch products_, shares_, d_logits_;
};

shoal::LayerType gate_type() {
  return {
      .name = "example.gate",
      .summary = "x * most * sigmoid(context W + b).",
      .inputs = "x, context",
      .keys = {{"most", "what an open gate multiplies by"}, {"bias", "whether there is a b"}},
      .examples = {{.input_widths = {8, 5}}, {.input_widths = {3, 16}, .keys = "most = 1.5\nbias = false"}},
      .make = shoal::make_layer<Gate>,
  };
}

}  // namespace

SHOAL_PLUGIN(gate_type())
