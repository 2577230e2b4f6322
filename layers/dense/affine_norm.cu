#include "shoal/framework/launch_columns.h"
#include "shoal/layers/dense/affine_norm.h"
#include "shoal/layers/dense/row_norms.h"

namespace shoal {
namespace {

struct Norm {
  Tensor x, weight, bias, moments;
  bool gates;

  SHOAL_HOST_DEVICE Moments saved(Index r) const { return {moments(r, 0), moments(r, 1)}; }
  SHOAL_HOST_DEVICE Pack affine(const Pack& normed, Index c) const {
    return normed * load(weight, 0, c) + load(bias, 0, c);
  }
};

struct Forward {
  Norm norm;
  float epsilon;
  Tensor y;

  SHOAL_HOST_DEVICE void operator()(Index r, PackLanes lanes) const {
    const Moments moments = Moments::of(norm.x, r, epsilon, lanes);
    lanes.each(y.cols, [&](Index c) {
      const Pack x = load(norm.x, r, c);
      const Pack a = norm.affine(moments.normalize(x), c);
      store(y, r, c, norm.gates ? x * sigmoid(a) : a);
    });
    if (lanes.leader()) {
      norm.moments.set(r, 0, moments.mean);
      norm.moments.set(r, 1, moments.inverse_deviation);
    }
  }
};

// What backward finds again for one pack.
struct Slopes {
  Pack normed;
  Pack d_affine;
  Pack d_input;  // Apart from the path through the norm.

  SHOAL_HOST_DEVICE static Slopes of(const Norm& norm, const Tensor& dy, Index r, Index c) {
    const Pack x = load(norm.x, r, c);
    const Pack normed = norm.saved(r).normalize(x);
    const Pack g = load(dy, r, c);
    if (!norm.gates) {
      return {normed, g, Pack()};
    }
    const Pack gate = sigmoid(norm.affine(normed, c));
    return {normed, g * x * gate * (1 - gate), g * gate};
  }
};

struct Backward {
  Norm norm;
  Tensor dy;
  GradTensor dx;

  SHOAL_HOST_DEVICE void operator()(Index r, PackLanes lanes) const {
    Pack sums;
    Pack products;
    lanes.each(dy.cols, [&](Index c) {
      const Slopes slopes = Slopes::of(norm, dy, r, c);
      const Pack d_normed = slopes.d_affine * load(norm.weight, 0, c);
      sums = sums + d_normed.first(dy.cols - c);
      products = products + (d_normed * slopes.normed).first(dy.cols - c);
    });
    const float share = 1.0F / static_cast<float>(dy.cols);
    const NormSlope through_norm{share * lanes.total(sums), share * lanes.total(products),
                                 norm.saved(r).inverse_deviation};
    lanes.each(dy.cols, [&](Index c) {
      const Slopes slopes = Slopes::of(norm, dy, r, c);
      store(dx, r, c,
            slopes.d_input + through_norm(slopes.d_affine * load(norm.weight, 0, c), slopes.normed));
    });
  }
};

struct ParameterTerms {
  Norm norm;
  Tensor dy;

  SHOAL_HOST_DEVICE std::array<Pack, 2> operator()(Index r, Index c) const {
    const Slopes slopes = Slopes::of(norm, dy, r, c);
    return {slopes.d_affine * slopes.normed, slopes.d_affine};
  }
};

}  // namespace

AffineNorm::AffineNorm(Setup& setup, float epsilon, Output output)
    : epsilon_(epsilon),
      gates_(output == Output::gated_input),
      moments_(setup.scratch(2, Lifetime::saved, DType::f32)),
      weight_runs_(setup.graph().device()),
      bias_runs_(setup.graph().device()) {
  setup.works_on_any_rows();
  setup.expect_inputs(1);
  const Index width = setup.input_width(0);
  weight_ = &setup.parameter("weight", {width}, {Initializer::Kind::ones});
  bias_ = &setup.parameter("bias", {width}, {});
  setup.output(width);
  setup.spelled_as(gates_ ? "swish_norm" : "layer_norm",
                   fmt::format("{}epsilon = {}\n", gates_ ? "" : "affine = true\n", epsilon));
  setup.keep_input(0);
}

void AffineNorm::forward(const Pass& pass) {
  const Norm norm{pass.input(0), pass.master(*weight_), pass.master(*bias_), pass.scratch(moments_), gates_};
  for_packed_rows(pass.device(), norm.x.rows, Forward{norm, epsilon_, pass.output()});
}

void AffineNorm::backward(const Pass& pass) {
  const Norm norm{pass.input(0), pass.master(*weight_), pass.master(*bias_), pass.scratch(moments_), gates_};
  const Tensor dy = pass.output_grad();
  pass.beside([&] {
    const std::array runs{weight_runs_.resize(run_count(dy.rows), dy.cols),
                          bias_runs_.resize(run_count(dy.rows), dy.cols)};
    sum_runs(pass.device(), dy.rows, ParameterTerms{norm, dy}, runs);
    add_runs(pass.device(), runs[0], pass.gradient(*weight_));
    add_runs(pass.device(), runs[1], pass.gradient(*bias_));
  });
  for_packed_rows(pass.device(), dy.rows, Backward{norm, dy, pass.grad(0)});
}

}  // namespace shoal
