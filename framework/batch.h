// What a graph sees of its input: this rank's whole samples of one global batch, on the device.
#pragma once

#include <string>
#include <vector>

#include "shoal/framework/base.h"

namespace shoal {

// A column of the input, with one int64 for each token.
struct Field {
  enum class Kind : std::uint8_t { ids, times };
  std::string name;
  Kind kind = Kind::ids;
};

// What all batches of a job have in common.
struct BatchSchema {
  std::vector<Field> fields;
  Index longest_sequence = 0;
};

// What changes with every step. It lives on the device, so that a recorded step can be replayed.
struct StepFacts {
  std::int64_t step = 0;
  float inverse_tokens = 0;  // Of the global batch.
};

// Sequences back to back. `tokens` may be rounded up to a capacity, so that few shapes occur; the rows
// past the last sequence are padding, whose activations are finite and whose gradients are zero.
struct Jagged {
  static constexpr std::int64_t kPadding = -1;

  Index samples = 0;
  Index tokens = 0;
  Index longest = 0;                      // No sequence is longer.
  const std::int32_t* offsets = nullptr;  // [samples + 1]
  const std::int64_t* tags = nullptr;     // [tokens]; the same for a token on any number of ranks.

  static constexpr std::int64_t make_tag(Index sample_in_global_batch, Index position) {
    return sample_in_global_batch << 32 | position;
  }

  SHOAL_HOST_DEVICE bool is_padding(Index token) const { return tags[token] == kPadding; }
  SHOAL_HOST_DEVICE std::int32_t position(Index token) const {
    return static_cast<std::int32_t>(tags[token]);
  }
  SHOAL_HOST_DEVICE bool is_last(Index token) const {
    return token + 1 == tokens || position(token + 1) <= 0;
  }
};

struct Batch {
  Jagged jagged;
  const StepFacts* facts = nullptr;
  std::vector<const std::int64_t*> fields;  // In the schema's order.
};

}  // namespace shoal
