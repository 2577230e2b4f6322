#pragma once

#include "shoal/framework/batch.h"

namespace shoal {

// The entries of one field's bags, numbered from the first token's, and which token each belongs to.
struct BagEntries {
  BagEntries() = default;
  BagEntries(const Batch& batch, int field)
      : offsets(batch.bags[field].offsets), weights(batch.bags[field].weights), tokens(batch.jagged.tokens) {}

  SHOAL_HOST_DEVICE Index begin(Index token) const { return offsets[token] - offsets[0]; }
  SHOAL_HOST_DEVICE Index end(Index token) const { return begin(token + 1); }
  SHOAL_HOST_DEVICE bool is_padding(Index entry) const { return entry >= begin(tokens); }
  SHOAL_HOST_DEVICE float weight(Index entry) const {
    return weights != nullptr ? weights[offsets[0] + entry] : 1;
  }

  // Of an entry that is not padding.
  SHOAL_HOST_DEVICE Index token_of(Index entry) const {
    if (entry < tokens && begin(entry) == entry && end(entry) > entry) {
      return entry;  // As when every bag has one id.
    }
    return last_up_to(offsets, tokens, offsets[0] + entry);
  }

  const std::int32_t* offsets = nullptr;
  const float* weights = nullptr;
  Index tokens = 0;
};

}  // namespace shoal
