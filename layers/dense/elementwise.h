#pragma once

#include "shoal/framework/graph_loader.h"

namespace shoal {

// y = drop(f(x)), plus the second input if there is one.
class Activation final : public Layer {
 public:
  enum class Function : std::uint8_t { identity, relu, silu };

  Activation(Setup& setup, Function function, float dropout_rate);

  void forward(const Pass& pass) override;
  void backward(const Pass& pass) override;

 private:
  Function function_;
  float dropout_rate_;
  bool has_residual_;
  DrawSite site_;
};

Value make_add(LayerSpec& spec);
Value make_dropout(LayerSpec& spec);
Value make_relu(LayerSpec& spec);
Value make_silu(LayerSpec& spec);

}  // namespace shoal
