// Seeded random steps for any tables.
#pragma once

#include "layers/table_steps.h"

namespace shoal::testing {

struct StreamShape {
  Index steps = 12;
  Index most_tokens = 60;
  Index most_distinct = 30;  // Of one table in one step.
  Index known_ids = 150;     // The first are the most frequent, and among them are 0, -1 and both extremes.
  Index drift = 0;           // So many ids are retired in each step, and as many are new.
  Index hot_step = 0;        // Has a few thousand more tokens, nearly all with one id.
  bool exact_sums = false;   // Gradients and weights are small multiples of 1/8.
};

// Clocks advance by about this many seconds in a step.
constexpr Index kSecondsPerStep = 10;

// Training steps from 1 on, with some evaluation between them. Ranks are uneven, and at times empty.
std::vector<TableStep> random_steps(RandomKey key, const TableSetup& setup, const StreamShape& shape);

}  // namespace shoal::testing
