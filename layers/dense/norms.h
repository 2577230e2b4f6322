#pragma once

#include "shoal/framework/graph_loader.h"

namespace shoal {

// Each row to mean 0 and variance 1, with no parameters.
class LayerNorm final : public Layer {
 public:
  LayerNorm(Setup& setup, float epsilon);

  void forward(const Pass& pass) override;
  void backward(const Pass& pass) override;

 private:
  float epsilon_;
  Scratch inverse_deviations_;
};

// Each row to length 1.
class UnitNorm final : public Layer {
 public:
  explicit UnitNorm(Setup& setup);

  void forward(const Pass& pass) override;
  void backward(const Pass& pass) override;
};

Value make_layer_norm(LayerSpec& spec);
Value make_unit_norm(LayerSpec& spec);

}  // namespace shoal
