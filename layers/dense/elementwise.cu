#include "shoal/layers/dense/elementwise.h"

#include "shoal/framework/launch.h"

namespace shoal {
namespace {

using Function = Activation::Function;

template <Function kFunction>
struct ActivationForward {
  Tensor x, residual, y;
  Dropout dropout;

  SHOAL_HOST_DEVICE static float apply(float value) {
    if constexpr (kFunction == Function::relu) {
      return larger(value, 0.0F);
    }
    return kFunction == Function::silu ? silu(value) : value;
  }

  SHOAL_HOST_DEVICE void operator()(Index r, Lanes lanes) const {
    const Dropout::Row keep = dropout.row(r);
    if (residual.present()) {
      lanes.each(x.cols, [&](Index c) { y.set(r, c, keep(c) * apply(x(r, c)) + residual(r, c)); });
    } else {
      lanes.each(x.cols, [&](Index c) { y.set(r, c, keep(c) * apply(x(r, c))); });
    }
  }
};

template <Function kFunction>
struct ActivationBackward {
  Tensor x, dy;
  GradTensor dx;
  Dropout dropout;

  SHOAL_HOST_DEVICE float slope(Index r, Index c) const {
    if constexpr (kFunction == Function::relu) {
      return x(r, c) > 0 ? 1.0F : 0.0F;
    }
    return kFunction == Function::silu ? silu_slope(x(r, c)) : 1.0F;
  }

  SHOAL_HOST_DEVICE void operator()(Index r, Lanes lanes) const {
    const Dropout::Row keep = dropout.row(r);
    lanes.each(dy.cols, [&](Index c) { dx.put(r, c, keep(c) * slope(r, c) * dy(r, c)); });
  }
};

template <template <Function> class Kernel, class... Members>
void launch(const Pass& pass, Function function, const Members&... members) {
  if (function == Function::relu) {
    for_rows(pass.device(), pass.tokens(), Kernel<Function::relu>{members...});
  } else if (function == Function::silu) {
    for_rows(pass.device(), pass.tokens(), Kernel<Function::silu>{members...});
  } else {
    for_rows(pass.device(), pass.tokens(), Kernel<Function::identity>{members...});
  }
}

Value make_unary(LayerSpec& spec, Function function, float dropout_rate) {
  spec.sole_input_width();
  return spec.add<Activation>(function, dropout_rate);
}

}  // namespace

Activation::Activation(Setup& setup, Function function, float dropout_rate)
    : function_(function),
      dropout_rate_(dropout_rate),
      has_residual_(setup.input_count() == 2),
      site_(setup.draw_site("dropout")) {
  setup.expect_inputs(has_residual_ ? 2 : 1);
  const Index width = setup.input_width(0);
  if (has_residual_) {
    setup.require(setup.input_width(1) == width, "'{}' has width {}, but '{}' has width {}", setup.input_name(0),
                  width, setup.input_name(1), setup.input_width(1));
    setup.passes_gradient_to(1);
  }
  setup.output(width);
  if (function != Function::identity) {
    setup.keep_input(0);
  }
}

void Activation::forward(const Pass& pass) {
  launch<ActivationForward>(pass, function_, pass.input(0), has_residual_ ? pass.input(1) : Tensor{}, pass.output(),
                            pass.dropout(site_, dropout_rate_));
}

void Activation::backward(const Pass& pass) {
  launch<ActivationBackward>(pass, function_, function_ == Function::identity ? Tensor{} : pass.input(0),
                             pass.output_grad(), pass.grad(0), pass.dropout(site_, dropout_rate_));
  if (has_residual_) {
    pass.pass_gradient(1);
  }
}

Value make_add(LayerSpec& spec) {
  require(spec.inputs.size() == 2, "{}: expected 2 inputs, got {}", spec.options.where(), spec.inputs.size());
  return spec.add<Activation>(Function::identity, 0.0F);
}

Value make_dropout(LayerSpec& spec) {
  return make_unary(spec, Function::identity, spec.rate("rate"));
}

Value make_relu(LayerSpec& spec) {
  return make_unary(spec, Function::relu, 0);
}

Value make_silu(LayerSpec& spec) {
  return make_unary(spec, Function::silu, 0);
}

}  // namespace shoal
