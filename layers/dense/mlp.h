#pragma once

#include "shoal/layers/dense/elementwise.h"

namespace shoal {

// "linear" and "mlp". Both take their inputs side by side.
Value make_linear(LayerSpec& spec);
Value make_mlp(LayerSpec& spec);

struct MlpConfig {
  // Reads `dims`, whose fallback is given if it has one, and `activation`.
  explicit MlpConfig(Options& options, std::optional<std::vector<Index>> usual_dims = {});

  std::vector<Index> dims;
  Activation::Function activation = Activation::Function::identity;
  bool gates_by_norm = false;  // In place of the activation.
  bool activate_last = true;
  float dropout_rate = 0;  // After each activation.
};

// Adds the nodes NAME.0, NAME.1 and so on.
Value add_mlp(const LayerSpec& spec, Value x, const MlpConfig& config);

}  // namespace shoal
