#pragma once

#include "shoal/framework/graph_loader.h"

namespace shoal {

// y = factor · drop(f(x)), plus the second input if there is one.
class Activation final : public Layer {
 public:
  enum class Function : std::uint8_t { identity, relu, silu, sigmoid, tanh };

  Activation(Setup& setup, Function function, float dropout_rate, float factor = 1);

  void localize(const TensorSplit& split) override { first_column_ = split.of(width_).begin; }
  void forward(const Pass& pass) override;
  void backward(const Pass& pass) override;

 private:
  Function function_;
  float dropout_rate_;
  float factor_;
  bool has_residual_;
  DrawSite site_;
  Index width_ = 0;
  Index first_column_ = 0;
};

Value make_add(LayerSpec& spec);
Value make_subtract(LayerSpec& spec);
Value make_multiply(LayerSpec& spec);
Value make_scale(LayerSpec& spec);
Value make_dropout(LayerSpec& spec);

template <Activation::Function kFunction>
Value make_activation(LayerSpec& spec) {
  spec.expect_inputs(1);
  return spec.add<Activation>(kFunction, 0.0F);
}

}  // namespace shoal
