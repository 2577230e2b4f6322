#pragma once

#include "shoal/framework/draws.h"
#include "shoal/layers/embedding/lookup.h"

namespace shoal {

// Negatives for each token, drawn uniformly and with replacement from a catalogue. A draw is computed
// wherever it is needed; a recorded one is a place in the catalogue.
//
// The table is asked for candidates. If there are more draws than items, those are the catalogue with the
// undrawn items left out, which spares the router most of its work. Otherwise they are the draws.
struct Negatives {
  Jagged jagged;
  TokenDraws draws;
  const Id* catalogue;
  Index catalogue_size;
  std::int32_t per_token;

  SHOAL_HOST_DEVICE bool by_catalogue() const { return catalogue_size <= jagged.tokens * per_token; }
  Index candidates() const { return by_catalogue() ? catalogue_size : jagged.tokens * per_token; }

  void ask(Device& device, Id* ids, std::int32_t* occurrences) const;

  // What the lookup has found: the distinct row of each position, and whether the table has it.
  struct Answers {
    const std::int32_t* row_of_target;
    const std::int32_t* row_of_candidate;
    const std::int32_t* presence;
    TableEvents* events;

    SHOAL_HOST_DEVICE bool lacks(std::int32_t row) const {
      return presence != nullptr && presence[row] == kNone;
    }
  };

  // Fills [tokens, 1 + per_token] with the row of each token's target and then those of its negatives.
  // A negative that is the target becomes kNone. So does what has no row in the table, which is counted.
  void choose_rows(Device& device, const Answers& answers, std::int32_t* choices) const;
};

}  // namespace shoal
