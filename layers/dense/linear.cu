#include "shoal/framework/gemm.h"
#include "shoal/framework/launch_columns.h"
#include "shoal/layers/dense/linear.h"
#include "shoal/layers/dense/narrow_linear.h"

namespace shoal {
namespace {

// From this many weights on, a gradient is neither cleared nor read back. No narrow one is so large.
constexpr Index kLargeWeight = Index{1} << 17;

void multiply(const Pass& pass, const Product& product) {
#if SHOAL_HAS_CUDA
  if (pass.tuned() && is_narrow(product.b.tensor)) {
    narrow_product_cuda(pass.device(), product);
    return;
  }
#endif
  gemm(pass.device(), product);
}

void find_gradients(const Pass& pass, const Tensor& dy, const Parameter& weight, const Tensor& d_bias) {
#if SHOAL_HAS_CUDA
  if (pass.tuned() && is_narrow(pass.weight(weight))) {
    narrow_gradients_cuda(pass.device(), pass.input(0), dy, pass.gradient(weight), d_bias);
    return;
  }
#endif
  gemm(pass.device(), transposed(pass.input(0)), dy, pass.grad(weight));
  if (d_bias.present()) {
    add_column_sums(pass.device(), dy, d_bias.row<float>(0));
  }
}

struct ReluBackward {
  Tensor y, dy, d_sums;

  SHOAL_HOST_DEVICE Pack operator()(Index r, Index c) const {
    const Pack gradient = where_positive(load(y, r, c), load(dy, r, c));
    store(d_sums, r, c, gradient);
    return gradient;
  }
};

}  // namespace

Linear::Linear(Setup& setup, const Config& config)
    : has_residual_(setup.input_count() == 2), relu_(config.relu), bias_runs_(setup.graph().device()) {
  ensure(!(has_residual_ && relu_), "a linear layer has a residual or a ReLU, not both");
  setup.works_on_any_rows();
  setup.expect_inputs(has_residual_ ? 2 : 1);
  if (!has_residual_) {
    setup.spelled_as(relu_ ? "linear_relu" : "linear",
                     fmt::format("dim = {}\nbias = {}\n", config.width, config.bias.has_value()));
  }
  Parameter& weight = setup.parameter("weight", {setup.input_width(0), config.width}, config.weight);
  weight.is_overwritten = weight.rows() * weight.cols() >= kLargeWeight;
  // A ReLU cannot act on a term of the sum.
  const char inner = relu_ ? Labels::kWhole : 'k';
  setup.splits({.inputs = {inner, 'n'}, .output = 'n', .preferred = 'n', .addend = 1});
  weight.labels = std::string{inner, 'n'};
  weight.column_dim.sections = config.sections;
  weight_ = &weight;
  if (config.bias) {
    Parameter& bias = setup.parameter("bias", {config.width}, *config.bias);
    bias.labels = std::string{'n'};
    bias.is_addend = true;
    bias.column_dim.sections = config.sections;
    bias_ = &bias;
  }
  if (has_residual_) {
    setup.require(setup.input_width(1) == config.width, "the output has width {}, but '{}' has width {}",
                  config.width, setup.input_name(1), setup.input_width(1));
    setup.passes_gradient_to(1);
  }
  setup.output(config.width);
  if (!config.sections.empty()) {
    setup.output_has_sections();
  }
  setup.costs({static_cast<double>(weight.rows() * weight.cols())});
  setup.keep_input(0);
  if (relu_) {
    setup.keep_output();
    d_sums_ = setup.split_scratch(config.width, Lifetime::backward);
  }
}

void Linear::forward(const Pass& pass) {
  const bool adds = pass.adds_addends();
  multiply(pass, {pass.input(0), pass.weight(*weight_), pass.output(),
                  adds && has_residual_ ? pass.input(1) : Tensor{},
                  adds && bias_ != nullptr ? pass.weight(*bias_) : Tensor{}, relu_});
}

// The same sweep sums most of the bias's gradient.
void Linear::pass_relu(const Pass& pass) {
  const Tensor dy = pass.output_grad();
  sum_runs(pass.device(), dy.rows, ReluBackward{pass.output(), dy, pass.scratch(d_sums_)},
           bias_runs_.resize(run_count(dy.rows), dy.cols));
}

void Linear::backward(const Pass& pass) {
  if (relu_) {
    pass_relu(pass);
  }
  const Tensor dy = relu_ ? pass.scratch(d_sums_) : pass.output_grad();
  const Tensor d_bias = bias_ != nullptr ? pass.gradient(*bias_) : Tensor{};
  pass.beside([&] {
    find_gradients(pass, dy, *weight_, relu_ ? Tensor{} : d_bias);
    if (relu_ && d_bias.present()) {
      add_runs(pass.device(), bias_runs_.view(), d_bias);
    }
  });
  if (pass.needs_grad(0)) {
    const GradTensor dx = pass.grad(0);
    multiply(pass, {dy, transposed(pass.weight(*weight_)), dx.tensor, dx.accumulate ? dx.tensor : Tensor{}});
  }
  if (has_residual_) {
    pass.pass_gradient(1);
  }
}

}  // namespace shoal
