#pragma once

#include "shoal/framework/layer.h"
#include "shoal/layers/moe/grouped_products.h"
#include "shoal/layers/moe/mixtures.h"

namespace shoal {

// A stack of networks with one hidden layer and no biases: weight · f(x up) down.
class Experts {
 public:
  struct Config {
    Index count = 0;  // 0 for one that every token takes, whose weights are plain matrices.
    Index width = 0;
    Index hidden = 0;
    ExpertActivation::Kind activation = ExpertActivation::Kind::swiglu;
  };

  // Each has a row for every assignment that was given, and lives in the `ExpertRoom`.
  struct Gradients {
    Tensor of_inputs;
    Tensor of_weights;  // The sum of a row, in fp32.
  };

  // Declares the parameters NAME.up and NAME.down, and splits their hidden width under `label`.
  Experts(Setup& setup, std::string_view name, const Config& config, char label, ExpertRoom& room);

  // For assignments that are grouped by this rank's experts. Each row of `x` has `top_k`.
  Tensor forward(const Pass& pass, const Tensor& x, const Segments::View& groups, Index top_k,
                 const float* weights);
  // For the expert that every token takes.
  Tensor forward(const Pass& pass, const Tensor& x);
  // `dy` has the rows of `x`.
  Gradients backward(const Pass& pass, const Tensor& dy);

  // For plans.
  Index saved_bytes(const NodeLoad& load, Index assignments) const;
  Index passing_bytes(const NodeLoad& load, Index assignments) const;
  double products_per_assignment() const {
    return static_cast<double>((sections() + 1) * config_.width * config_.hidden);
  }

 private:
  struct Saved {
    explicit Saved(Device& device) : rows(device), before(device), hidden(device) {}

    ExpertRows rows;
    TensorBuffer before, hidden;
    Tensor x;
    Index assignments = 0;
  };

  Index sections() const { return config_.activation == ExpertActivation::Kind::swiglu ? 2 : 1; }
  Index held_hidden() const { return up_.cols() / sections(); }
  GroupedKernels kernels(const Pass& pass) const;
  ExpertRows::Shape shape_for(GroupedKernels kernels, Index assignments) const;
  GroupedKernels planned_kernels(const NodeLoad& load) const;
  Tensor run(const Pass& pass, Saved& saved, const Tensor& x, Index assignments);
  void pass_activation(const Pass& pass, const GroupedProduct& product, const ExpertActivation& activation);

  Config config_;
  DType type_;
  ExpertRoom& room_;
  Parameter& up_;
  Parameter& down_;
  BySlot<Saved> saved_;
};

}  // namespace shoal
