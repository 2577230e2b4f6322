#include "shoal/framework/launch_packs.h"
#include "shoal/layers/dense/elementwise.h"

namespace shoal {
namespace {

using Function = Activation::Function;

SHOAL_HOST_DEVICE Pack hyperbolic_tangent(const Pack& x) {
  return 2.0F * sigmoid(2.0F * x) - 1.0F;
}

SHOAL_HOST_DEVICE Pack apply(Function function, const Pack& x) {
  switch (function) {
    case Function::relu:
      return where_positive(x, x);
    case Function::silu:
      return silu(x);
    case Function::sigmoid:
      return sigmoid(x);
    case Function::tanh:
      return hyperbolic_tangent(x);
    default:
      return x;
  }
}

// Of any function but the identity.
SHOAL_HOST_DEVICE Pack times_slope(Function function, const Pack& x, const Pack& gradient) {
  if (function == Function::relu) {
    return where_positive(x, gradient);
  }
  if (function == Function::silu) {
    return gradient * silu_slope(x);
  }
  const Pack y = apply(function, x);
  return gradient * (1.0F - y) * (function == Function::sigmoid ? y : 1.0F + y);
}

struct ActivationForward {
  Function function;
  float factor;
  Tensor x, residual, y;
  Dropout dropout;
  Index first_column;  // Of the whole row.

  SHOAL_HOST_DEVICE void operator()(Index r, PackLanes lanes) const {
    const Dropout::Row keep = dropout.row(r);
    lanes.each(x.cols, [&](Index c) {
      const Pack added = residual.present() ? load(residual, r, c) : Pack();
      store(y, r, c, factor * factors(keep, first_column + c) * apply(function, load(x, r, c)) + added);
    });
  }
};

struct ActivationBackward {
  Function function;
  float factor;
  Tensor x, dy;
  GradTensor dx;
  Dropout dropout;
  Index first_column;

  SHOAL_HOST_DEVICE void operator()(Index r, PackLanes lanes) const {
    const Dropout::Row keep = dropout.row(r);
    lanes.each(dy.cols, [&](Index c) {
      const Pack gradient = factor * factors(keep, first_column + c) * load(dy, r, c);
      store(dx, r, c,
            function == Function::identity ? gradient : times_slope(function, load(x, r, c), gradient));
    });
  }
};

struct MultiplyForward {
  Tensor a, b, y;

  SHOAL_HOST_DEVICE void operator()(Index r, Index c) const { store(y, r, c, load(a, r, c) * load(b, r, c)); }
};

struct MultiplyBackward {
  Tensor a, b, dy;
  GradTensor da, db;

  SHOAL_HOST_DEVICE void operator()(Index r, Index c) const {
    const Pack gradient = load(dy, r, c);
    store(da, r, c, gradient * load(b, r, c));
    store(db, r, c, gradient * load(a, r, c));
  }
};

class Multiply final : public Layer {
 public:
  explicit Multiply(Setup& setup) {
    setup.works_on_any_rows();
    setup.expect_inputs(2);
    setup.output(setup.common_input_width(), setup.widest_input_type());
    setup.keep_input(0);
    setup.keep_input(1);
    setup.splits({.inputs = "cc", .output = 'c'});
  }

  void forward(const Pass& pass) override {
    const Tensor y = pass.output();
    for_packs(pass.device(), y.rows, y.cols, MultiplyForward{pass.input(0), pass.input(1), y});
  }

  void backward(const Pass& pass) override {
    const Tensor dy = pass.output_grad();
    for_packs(pass.device(), dy.rows, dy.cols,
              MultiplyBackward{pass.input(0), pass.input(1), dy, pass.grad(0), pass.grad(1)});
  }
};

}  // namespace

Activation::Activation(Setup& setup, Function function, float dropout_rate, float factor)
    : function_(function),
      dropout_rate_(dropout_rate),
      factor_(factor),
      has_residual_(setup.input_count() == 2),
      site_(setup.draw_site("dropout")) {
  // Only tokens have the tags that masks are drawn from.
  setup.require(dropout_rate == 0 || setup.input_info(0).space.is_tokens(),
                "dropout cannot act on the entries of a list; put it after their pooling");
  setup.works_on_any_rows();
  setup.expect_inputs(has_residual_ ? 2 : 1);
  width_ = setup.common_input_width();
  setup.output(width_, setup.widest_input_type());
  setup.splits({.inputs = "cc", .output = 'c'});
  if (has_residual_) {
    setup.passes_gradient_to(1);
  } else if (factor == 1) {
    constexpr std::array kTypes{"dropout", "relu", "silu", "sigmoid", "tanh"};  // As in Function.
    setup.spelled_as(kTypes[static_cast<std::size_t>(function)]);
  }
  if (function != Function::identity) {
    setup.keep_input(0);
  }
  if (!has_residual_ && (function == Function::relu || function == Function::sigmoid)) {
    setup.output_is_never_negative();
  }
}

void Activation::forward(const Pass& pass) {
  const Tensor y = pass.output();
  for_packed_rows(
      pass.device(), y.rows,
      ActivationForward{function_, factor_, pass.input(0), has_residual_ ? pass.input(1) : Tensor{}, y,
                        pass.dropout(site_, dropout_rate_), first_column_});
}

void Activation::backward(const Pass& pass) {
  const Tensor dy = pass.output_grad();
  for_packed_rows(
      pass.device(), dy.rows,
      ActivationBackward{function_, factor_, function_ == Function::identity ? Tensor{} : pass.input(0), dy,
                         pass.grad(0), pass.dropout(site_, dropout_rate_), first_column_});
  if (has_residual_) {
    pass.pass_gradient(1);
  }
}

Value make_add(LayerSpec& spec) {
  require(spec.inputs.size() >= 2, "{}: expected 2 inputs or more, got {}", spec.options.where(),
          spec.inputs.size());
  Value sum = spec.inputs.front();
  for (std::size_t i = 1; i + 1 < spec.inputs.size(); ++i) {
    sum = spec.add_part<Activation>(std::to_string(i), {sum, spec.inputs[i]}, Function::identity, 0.0F);
  }
  spec.inputs = {sum, spec.inputs.back()};
  return spec.add<Activation>(Function::identity, 0.0F);
}

Value make_subtract(LayerSpec& spec) {
  spec.expect_inputs(2);
  std::swap(spec.inputs.front(), spec.inputs.back());
  return spec.add<Activation>(Function::identity, 0.0F, -1.0F);
}

Value make_multiply(LayerSpec& spec) {
  return spec.add<Multiply>();
}

Value make_scale(LayerSpec& spec) {
  spec.expect_inputs(1);
  const auto factor = static_cast<float>(spec.options.number("by", {}, {-1e30, 1e30}));
  return spec.add<Activation>(Function::identity, 0.0F, factor);
}

Value make_dropout(LayerSpec& spec) {
  spec.expect_inputs(1);
  return spec.add<Activation>(Function::identity, spec.rate("rate"));
}

}  // namespace shoal
