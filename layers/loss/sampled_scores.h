// The arithmetic of the sampled softmax, from queries and distinct item rows to the loss and its gradients.
#pragma once

#include "shoal/framework/batch.h"
#include "shoal/framework/segments.h"

namespace shoal {

struct SampledScores {
  Tensor queries;
  Tensor items;  // Unit rows of the queries' type, aligned, with zeros in the gaps.
  // [tokens, choices] rows of `items`: the target first, then the negatives. kNone is left out, and a token
  // whose target is kNone has no loss.
  const std::int32_t* choices_of;
  std::int32_t choices;
  float inverse_temperature;
  const StepFacts* facts;

  float* losses;  // [tokens], each already divided by the tokens of the global batch.
  float* slopes;  // [tokens, choices]: the gradient of query . item.
  GradTensor d_queries;
};

void score_samples(Device& device, bool tuned, const SampledScores& scores);

namespace detail {
void score_samples_cpu(Device& device, const SampledScores& scores);
// Declines what it does not cover.
bool score_samples_cuda(Device& device, const SampledScores& scores);
}  // namespace detail

}  // namespace shoal
