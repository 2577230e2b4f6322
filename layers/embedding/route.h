#pragma once

#include "shoal/layers/embedding/deduplicator.h"

namespace shoal {

// One rank's distinct ids for one table, grouped by owner: the first step of a lookup.
class Route {
 public:
  Route(Device& device, int ranks);

  // See `Deduplicator::run`.
  void plan(const Id* ids, const std::int32_t* occurrences, Index count, Index most_distinct);

  // Those of rank 0 first.
  DistinctIds distinct() const;
  // For each position, its number in `distinct`, or kNone.
  const std::int32_t* row_of() const { return deduplicator_.index_of(); }
  // How many ids each rank owns. Waits for the device, and needs more than one rank.
  std::vector<Index> counts_by_owner() const;

 private:
  Device& device_;
  int ranks_;
  Deduplicator deduplicator_;
  Segments by_owner_;
  Array<std::int32_t> scratch_;
  Array<Id> ids_;
  Array<std::int32_t> occurrences_;
};

}  // namespace shoal
