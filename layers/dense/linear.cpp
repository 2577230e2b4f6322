#include "shoal/layers/dense/linear.h"

#include "shoal/framework/gemm.h"
#include "shoal/framework/reduce.h"
#include "shoal/layers/dense/narrow_linear.h"

namespace shoal {
namespace {

void multiply(const Pass& pass, const Product& product) {
#if SHOAL_HAS_CUDA
  if (pass.tuned() && is_narrow(product.b.tensor)) {
    narrow_product_cuda(pass.device(), product);
    return;
  }
#endif
  gemm(pass.device(), product);
}

void add_gradients(const Pass& pass, const Parameter& weight, const Tensor& d_bias) {
#if SHOAL_HAS_CUDA
  if (pass.tuned() && is_narrow(pass.weight(weight))) {
    narrow_gradients_cuda(pass.device(), pass.input(0), pass.output_grad(), pass.gradient(weight), d_bias);
    return;
  }
#endif
  gemm(pass.device(), transposed(pass.input(0)), pass.output_grad(), {pass.gradient(weight), true});
  if (d_bias.present()) {
    add_column_sums(pass.device(), pass.output_grad(), d_bias.row<float>(0));
  }
}

}  // namespace

Linear::Linear(Setup& setup, const Config& config) : has_residual_(setup.input_count() == 2) {
  setup.expect_inputs(has_residual_ ? 2 : 1);
  weight_ = &setup.parameter("weight", {setup.input_width(0), config.width}, config.weight);
  if (config.bias) {
    bias_ = &setup.parameter("bias", {config.width}, *config.bias);
  }
  if (has_residual_) {
    setup.require(setup.input_width(1) == config.width, "the output has width {}, but '{}' has width {}",
                  config.width, setup.input_name(1), setup.input_width(1));
    setup.passes_gradient_to(1);
  }
  setup.output(config.width);
  setup.keep_input(0);
}

void Linear::forward(const Pass& pass) {
  multiply(pass,
           {pass.input(0), pass.weight(*weight_), pass.output(), has_residual_ ? pass.input(1) : Tensor{},
            bias_ != nullptr ? pass.weight(*bias_) : Tensor{}});
}

void Linear::backward(const Pass& pass) {
  pass.beside([&] { add_gradients(pass, *weight_, bias_ != nullptr ? pass.gradient(*bias_) : Tensor{}); });
  const GradTensor dx = pass.grad(0);
  multiply(pass, {pass.output_grad(), transposed(pass.weight(*weight_)), dx.tensor,
                  dx.accumulate ? dx.tensor : Tensor{}});
  if (has_residual_) {
    pass.pass_gradient(1);
  }
}

Value make_linear(LayerSpec& spec) {
  Linear::Config config{spec.options.integer("dim", {}, {1, kMostWidth})};
  config.weight = Initializer::xavier_uniform(spec.sole_input_width(), config.width);
  if (spec.options.flag("bias", true)) {
    config.bias = Initializer{};
  }
  return spec.add<Linear>(config);
}

}  // namespace shoal
