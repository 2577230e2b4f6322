// Random numbers for each token of a step.
#pragma once

#include "shoal/framework/batch.h"
#include "shoal/framework/random.h"
#include "shoal/framework/tensor.h"

namespace shoal {

struct TokenDraws {
  RandomKey site;  // Of the seed and the place in the graph.
  const StepFacts* facts = nullptr;
  const std::int64_t* tags = nullptr;
  Tensor recorded;  // If present, an fp32 row for each token that replaces its draws, to repeat another run.

  SHOAL_HOST_DEVICE RandomKey key(Index token) const { return site.with(facts->step).with(tags[token]); }

  SHOAL_HOST_DEVICE const float* recorded_row(Index token) const {
    return recorded.present() ? recorded.row<float>(token) : nullptr;
  }
};

// A mask that is recomputed wherever it is needed, and never stored.
struct Dropout {
  // One token's factors: 0 for a dropped column, else 1 / (1 - rate).
  struct Row {
    RandomKey key;
    std::uint32_t threshold;
    float scale;
    const float* recorded;

    SHOAL_HOST_DEVICE float operator()(Index column) const {
      if (recorded != nullptr) {
        return recorded[column] * scale;
      }
      return key.bits32(static_cast<std::uint32_t>(column)) >= threshold ? scale : 0.0F;
    }
  };

  Dropout() = default;  // Keeps everything.
  Dropout(const TokenDraws& source, float rate)
      : draws(source), threshold(static_cast<std::uint32_t>(rate * 0x1p32)), scale(1.0F / (1.0F - rate)) {}

  SHOAL_HOST_DEVICE bool active() const { return threshold > 0; }

  SHOAL_HOST_DEVICE Row row(Index token) const {
    if (!active()) {
      return {RandomKey{}, 0, 1.0F, nullptr};
    }
    return {draws.key(token), threshold, scale, draws.recorded_row(token)};
  }

  TokenDraws draws;
  std::uint32_t threshold = 0;
  float scale = 1;
};

}  // namespace shoal
