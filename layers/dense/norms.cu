#include "shoal/layers/dense/affine_norm.h"
#include "shoal/layers/dense/norms.h"
#include "shoal/layers/dense/row_norms.h"

namespace shoal {
namespace {

struct LayerNormForward {
  Tensor x, y, inverse_deviations;
  float epsilon;

  SHOAL_HOST_DEVICE void operator()(Index r, PackLanes lanes) const {
    const Moments moments = Moments::of(x, r, epsilon, lanes);
    lanes.each(x.cols, [&](Index c) { store(y, r, c, moments.normalize(load(x, r, c))); });
    if (lanes.leader()) {
      inverse_deviations.set(r, 0, moments.inverse_deviation);
    }
  }
};

struct LayerNormBackward {
  Tensor y, inverse_deviations, dy;
  GradTensor dx;

  SHOAL_HOST_DEVICE void operator()(Index r, PackLanes lanes) const {
    const auto g = [&](Index c) {
      return load(dy, r, c);
    };
    const auto n = [&](Index c) {
      return load(y, r, c);
    };
    const NormSlope slope = NormSlope::of(y.cols, g, n, inverse_deviations(r, 0), lanes);
    lanes.each(y.cols, [&](Index c) { store(dx, r, c, slope(g(c), n(c))); });
  }
};

struct UnitForward {
  Tensor x, y;

  SHOAL_HOST_DEVICE void operator()(Index r, PackLanes lanes) const {
    const float scale = inverse_length(x, r, lanes);
    lanes.each(x.cols, [&](Index c) { store(y, r, c, scale * load(x, r, c)); });
  }
};

struct UnitBackward {
  Tensor x, dy;
  GradTensor dx;

  SHOAL_HOST_DEVICE void operator()(Index r, PackLanes lanes) const { unit_backward(x, dy, dx, r, lanes); }
};

}  // namespace

LayerNorm::LayerNorm(Setup& setup, float epsilon)
    : epsilon_(epsilon), inverse_deviations_(setup.scratch(1, Lifetime::saved, DType::f32)) {
  setup.works_on_any_rows();
  setup.expect_inputs(1);
  setup.output(setup.input_width(0));
  setup.keep_output();
}

void LayerNorm::forward(const Pass& pass) {
  for_packed_rows(
      pass.device(), pass.output().rows,
      LayerNormForward{pass.input(0), pass.output(), pass.scratch(inverse_deviations_), epsilon_});
}

void LayerNorm::backward(const Pass& pass) {
  for_packed_rows(
      pass.device(), pass.output_grad().rows,
      LayerNormBackward{pass.output(), pass.scratch(inverse_deviations_), pass.output_grad(), pass.grad(0)});
}

UnitNorm::UnitNorm(Setup& setup) {
  setup.works_on_any_rows();
  setup.expect_inputs(1);
  setup.output(setup.input_width(0));
  setup.keep_input(0);
}

void UnitNorm::forward(const Pass& pass) {
  for_packed_rows(pass.device(), pass.output().rows, UnitForward{pass.input(0), pass.output()});
}

void UnitNorm::backward(const Pass& pass) {
  for_packed_rows(pass.device(), pass.output_grad().rows,
                  UnitBackward{pass.input(0), pass.output_grad(), pass.grad(0)});
}

Value make_layer_norm(LayerSpec& spec) {
  const auto epsilon = static_cast<float>(spec.options.number("epsilon", 1e-6, {1e-30, 1}));
  return spec.options.flag("affine", false) ? spec.add<AffineNorm>(epsilon, AffineNorm::Output::normed)
                                            : spec.add<LayerNorm>(epsilon);
}

Value make_unit_norm(LayerSpec& spec) {
  return spec.add<UnitNorm>();
}

}  // namespace shoal
