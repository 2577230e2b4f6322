#pragma once

#include "shoal/framework/graph_loader.h"
#include "shoal/framework/tensor_buffer.h"

namespace shoal {

// y = x W + b, plus the second input if there is one, or the ReLU of that.
class Linear final : public Layer {
 public:
  struct Config {
    Index width = 0;
    Initializer weight;
    std::optional<Initializer> bias;
    bool relu = false;
    std::vector<Index> sections;  // Of the output; see `Parameter::Dim`.
  };

  Linear(Setup& setup, const Config& config);

  void forward(const Pass& pass) override;
  void backward(const Pass& pass) override;

 private:
  void pass_relu(const Pass& pass);

  bool has_residual_;
  bool relu_;
  const Parameter* weight_;
  const Parameter* bias_ = nullptr;
  Scratch d_sums_;  // The gradient before the ReLU.
  TensorBuffer bias_runs_;
};

}  // namespace shoal
