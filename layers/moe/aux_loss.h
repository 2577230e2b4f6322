// The loss that balances a mixture's experts. docs/experts.md has its definition.
#pragma once

#include <optional>

#include "shoal/framework/array.h"
#include "shoal/framework/tensor.h"

namespace shoal {

// All arrays are on the device.
struct AuxLossInputs {
  Tensor probabilities;  // [tokens, experts], with zeros for the tokens that do not count.
  const std::int64_t* assignments = nullptr;
  std::vector<Index> assignments_shape;  // [experts], or [rows, experts] to be summed.
  // These only set the token count and the scale. The first is of the rows of `probabilities`, and the second
  // of the tokens whose assignments were counted.
  std::optional<std::span<const float>> token_mask;
  std::optional<std::span<const std::uint8_t>> dispatch_token_mask;
  // In place of both: how many tokens those were.
  const std::int64_t* dispatched_tokens = nullptr;
  Index experts = 0;
  Index top_k = 1;
  bool has_groups = false;
  float least_tokens = 1e-6F;
};

// No call waits for the device.
class AuxLoss {
 public:
  struct Results {
    float loss;
    float tokens;
    float scale;  // Of the loss, and not of its gradient.
  };

  // The loss's slope by an expert's probability, which is the same in every row.
  struct Slopes {
    const Results* results;
    const float* fractions;
    float factor;

    SHOAL_HOST_DEVICE float operator()(Index expert) const {
      return factor * fractions[expert] / results->tokens;
    }
  };

  explicit AuxLoss(Device& device);

  // Finds all that the gradient needs, and refuses inputs that do not fit each other.
  void count(const AuxLossInputs& inputs);
  // Finds the loss, after `count`.
  void evaluate(const Tensor& probabilities);
  void backward(float loss_gradient, const GradTensor& d_probabilities) const;

  // On the device.
  const Results* results() const { return results_.data(); }
  const float* fractions() const { return fractions_.data(); }  // Of assignments to tokens, by expert.
  Slopes slopes() const { return {results(), fractions(), factor_}; }

 private:
  Device& device_;
  float factor_ = 0;
  Array<Results> results_;
  Array<float> fractions_;
  Array<float> column_sums_;
  Array<std::int64_t> counts_;  // By expert, and then of the dispatch token mask.
  Array<double> mask_sum_;
};

}  // namespace shoal
