#pragma once

#include "shoal/framework/graph_loader.h"

namespace shoal {

// y = x W + b, plus the second input if there is one.
class Linear final : public Layer {
 public:
  struct Config {
    Index width = 0;
    Initializer weight;
    std::optional<Initializer> bias;
  };

  Linear(Setup& setup, const Config& config);

  void forward(const Pass& pass) override;
  void backward(const Pass& pass) override;

 private:
  bool has_residual_;
  const Parameter* weight_;
  const Parameter* bias_ = nullptr;
};

Value make_linear(LayerSpec& spec);

}  // namespace shoal
