#pragma once

#include "shoal/framework/graph_loader.h"
#include "shoal/framework/tensor_buffer.h"

namespace shoal {

// With a = norm(x) * weight + bias: y = a, or y = x * sigmoid(a).
class AffineNorm final : public Layer {
 public:
  enum class Output : std::uint8_t { normed, gated_input };

  AffineNorm(Setup& setup, float epsilon, Output output);

  void forward(const Pass& pass) override;
  void backward(const Pass& pass) override;

 private:
  float epsilon_;
  bool gates_;
  Scratch moments_;
  const Parameter* weight_;
  const Parameter* bias_;
  TensorBuffer weight_runs_, bias_runs_;
};

}  // namespace shoal
