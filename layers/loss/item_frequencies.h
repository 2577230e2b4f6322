#pragma once

#include "shoal/framework/graph.h"

namespace shoal {

// How often each item has been in a training batch, in a count-min sketch that every rank holds whole.
class ItemFrequencies {
 public:
  explicit ItemFrequencies(Setup& setup);

  // Beside its statistic.
  static Index held_bytes();

  // Sets log_counts[i] for each id that is `present`. In training those are counted first.
  void look_up(const Pass& pass, const Id* ids, const std::int32_t* present, Index count,
               float* log_counts) const;

 private:
  const Parameter& counts_;
  Array<std::int32_t> tallies_;  // Zeros between calls.
};

}  // namespace shoal
