#pragma once

#include "shoal/framework/graph_loader.h"

namespace shoal {

// y = x · w + b: a linear layer of width 1. Its output is fp32, as scores in bf16 would tie.
class Projection final : public Layer {
 public:
  Projection(Setup& setup, bool has_bias);

  void forward(const Pass& pass) override;
  void backward(const Pass& pass) override;

 private:
  const Parameter* weight_;
  const Parameter* bias_ = nullptr;
};

}  // namespace shoal
