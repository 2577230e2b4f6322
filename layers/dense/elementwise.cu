#include "shoal/framework/launch_packs.h"
#include "shoal/layers/dense/elementwise.h"

namespace shoal {
namespace {

using Function = Activation::Function;

struct ActivationForward {
  Function function;
  Tensor x, residual, y;
  Dropout dropout;

  SHOAL_HOST_DEVICE Pack apply(const Pack& values) const {
    if (function == Function::relu) {
      return where_positive(values, values);
    }
    return function == Function::silu ? silu(values) : values;
  }

  SHOAL_HOST_DEVICE void operator()(Index r, PackLanes lanes) const {
    const Dropout::Row keep = dropout.row(r);
    lanes.each(x.cols, [&](Index c) {
      const Pack added = residual.present() ? load(residual, r, c) : Pack();
      store(y, r, c, factors(keep, c) * apply(load(x, r, c)) + added);
    });
  }
};

struct ActivationBackward {
  Function function;
  Tensor x, dy;
  GradTensor dx;
  Dropout dropout;

  SHOAL_HOST_DEVICE void operator()(Index r, PackLanes lanes) const {
    const Dropout::Row keep = dropout.row(r);
    lanes.each(dy.cols, [&](Index c) {
      Pack gradient = factors(keep, c) * load(dy, r, c);
      if (function == Function::relu) {
        gradient = where_positive(load(x, r, c), gradient);
      } else if (function == Function::silu) {
        gradient = gradient * silu_slope(load(x, r, c));
      }
      store(dx, r, c, gradient);
    });
  }
};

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
    setup.require(setup.input_width(1) == width, "'{}' has width {}, but '{}' has width {}",
                  setup.input_name(0), width, setup.input_name(1), setup.input_width(1));
    setup.passes_gradient_to(1);
  }
  setup.output(width);
  if (function != Function::identity) {
    setup.keep_input(0);
  }
}

void Activation::forward(const Pass& pass) {
  for_packed_rows(pass.device(), pass.tokens(),
                  ActivationForward{function_, pass.input(0), has_residual_ ? pass.input(1) : Tensor{},
                                    pass.output(), pass.dropout(site_, dropout_rate_)});
}

void Activation::backward(const Pass& pass) {
  for_packed_rows(pass.device(), pass.tokens(),
                  ActivationBackward{function_, function_ == Function::identity ? Tensor{} : pass.input(0),
                                     pass.output_grad(), pass.grad(0), pass.dropout(site_, dropout_rate_)});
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
