#include "shoal/framework/launch_columns.h"
#include "shoal/layers/dense/projection.h"

namespace shoal {
namespace {

struct ProjectionForward {
  Tensor x, weight, bias, y;

  SHOAL_HOST_DEVICE void operator()(Index r, Lanes lanes) const {
    const float sum = lanes.sum(x.cols, [&](Index c) { return x(r, c) * weight(c, 0); });
    if (lanes.leader()) {
      y.set(r, 0, bias.present() ? sum + bias(0, 0) : sum);
    }
  }
};

struct ProjectionBackward {
  Tensor dy, weight;
  GradTensor dx;

  SHOAL_HOST_DEVICE void operator()(Index r, Index c) const { dx.put(r, c, dy(r, 0) * weight(c, 0)); }
};

struct WeightTerms {
  Tensor x, dy;

  SHOAL_HOST_DEVICE Pack operator()(Index r, Index c) const { return dy(r, 0) * load(x, r, c); }
};

}  // namespace

Projection::Projection(Setup& setup, bool has_bias) {
  setup.works_on_any_rows();
  setup.expect_inputs(1);
  const Index width = setup.input_width(0);
  weight_ = &setup.parameter("weight", {width, 1}, Initializer::xavier_uniform(width, 1));
  if (has_bias) {
    bias_ = &setup.parameter("bias", {1}, {});
  }
  setup.output(1, DType::f32);
  setup.spelled_as("linear", fmt::format("dim = 1\nbias = {}\n", has_bias));
  setup.keep_input(0);
}

void Projection::forward(const Pass& pass) {
  const Tensor y = pass.output();
  for_rows(pass.device(), y.rows,
           ProjectionForward{pass.input(0), pass.master(*weight_),
                             bias_ != nullptr ? pass.master(*bias_) : Tensor{}, y});
}

void Projection::backward(const Pass& pass) {
  const Tensor x = pass.input(0);
  const Tensor dy = pass.output_grad();
  pass.beside([&] {
    add_column_sums(pass.device(), x.rows, WeightTerms{x, dy}, pass.gradient(*weight_));
    if (bias_ != nullptr) {
      add_column_sums(pass.device(), dy, pass.gradient(*bias_).row<float>(0));
    }
  });
  for_each(pass.device(), x.rows, x.cols, ProjectionBackward{dy, pass.master(*weight_), pass.grad(0)});
}

}  // namespace shoal
