#pragma once

#include "shoal/framework/layer.h"
#include "shoal/layers/moe/expert_rows.h"
#include "shoal/layers/moe/mixtures.h"

namespace shoal {

// The part of a mixture that sends each token of a layer's first input to its experts, and balances them.
class Router {
 public:
  // By assignment.
  struct Routes {
    const std::int32_t* kept;  // The expert, or kNone.
    const float* weights;
    Segments::View groups;  // By expert.
  };

  // Declares the parameter router.weight, and router.bias if the rule moves one.
  Router(Setup& setup, const RouterRule& rule);

  void localize() { tally_.start(); }
  // In training it is collective along the data axis. Evaluation drops nothing, so that no prediction depends
  // on its batch.
  Routes forward(const Pass& pass);
  Routes routes(const Pass& pass) const;
  // Writes the input's gradient, which the experts then add to.
  void backward(const Pass& pass, const AssignmentRows& d_weights);

  // For plans.
  Index summed_bytes(Index samples, Index longest) const;
  Index saved_bytes(const NodeLoad& load) const;
  Index held_bytes(const NodeLoad& load) const;

 private:
  struct Saved {
    explicit Saved(Device& device)
        : experts(device), numbers(device), groups(device), counts(device), aux(device) {}

    Array<std::int32_t> experts;  // The chosen ones, and if any may be dropped the kept ones.
    Array<float> numbers;         // The weights, and each token's log total.
    Segments groups;
    Array<std::int64_t> counts;
    AuxLoss aux;

    const TokenCounts* token_counts() const { return reinterpret_cast<const TokenCounts*>(counts.data()); }
  };

  bool drops(const Pass& pass) const { return rule_.capacity.factor > 0 && pass.training(); }
  Choices choices(const Pass& pass) const;
  Tensor bias(const Pass& pass) const { return bias_ != nullptr ? pass.statistic(*bias_) : Tensor{}; }
  void find_logit_terms(const Pass& pass);
  void count(const Pass& pass);
  void find_weight_gradient(const Pass& pass);

  RouterRule rule_;
  Communicator& ranks_;
  RouterTally& tally_;
  Parameter& weight_;
  const Parameter* bias_ = nullptr;
  Scratch terms_, merits_, logits_, probabilities_, d_logits_;
  TensorBuffer weight_terms_;
  Capacity capacity_;
  ExpertRows real_tokens_;
  TensorBuffer of_products_;
  BySlot<Saved> saved_;
};

}  // namespace shoal
