#include "shoal/layers/dense/linear.h"

#include "shoal/framework/gemm.h"
#include "shoal/framework/reduce.h"

namespace shoal {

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
  gemm(pass.device(), {pass.input(0), pass.weight(*weight_), pass.output(), has_residual_ ? pass.input(1) : Tensor{},
                       bias_ != nullptr ? pass.weight(*bias_) : Tensor{}});
}

void Linear::backward(const Pass& pass) {
  const Tensor dy = pass.output_grad();
  pass.beside([&] {
    gemm(pass.device(), transposed(pass.input(0)), dy, {pass.gradient(*weight_), true});
    if (bias_ != nullptr) {
      add_column_sums(pass.device(), dy, pass.gradient(*bias_).row<float>(0));
    }
  });
  gemm(pass.device(), dy, transposed(pass.weight(*weight_)), pass.grad(0));
  if (has_residual_) {
    pass.pass_gradient(1);
  }
}

Value make_linear(LayerSpec& spec) {
  Linear::Config config{spec.options.integer("width", {}, {1, kMostWidth})};
  config.weight = Initializer::xavier_uniform(spec.sole_input_width(), config.width);
  if (spec.options.flag("bias", true)) {
    config.bias = Initializer{};
  }
  return spec.add<Linear>(config);
}

}  // namespace shoal
