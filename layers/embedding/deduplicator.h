#pragma once

#include "shoal/layers/embedding/table.h"

namespace shoal {

// Finds the distinct ids of a list, in the order of their first positions, without waiting for the device.
class Deduplicator {
 public:
  struct Cell {
    std::int32_t first_position;
    std::int32_t occurrences;  // Less one, so that a cell starts as all ones.
  };

  explicit Deduplicator(Device& device);

  // occurrences[p] is how often position p counts: 0 for an id that is only read, kNone for no id at all.
  // There are at most `most_distinct` different ids.
  void run(const Id* ids, const std::int32_t* occurrences, Index count, Index most_distinct);

  DistinctIds distinct() const { return {ids_.data(), ids_.size(), live_.data(), occurrences_.data()}; }
  // For each position, its number among the distinct ids, or kNone.
  std::int32_t* index_of() const { return index_of_.data(); }
  Index positions() const { return index_of_.size(); }

 private:
  Device& device_;
  Array<Cell> cells_;
  Array<std::int32_t> firsts_so_far_;
  Array<std::int32_t> index_of_;
  Array<Id> ids_;
  Array<std::int32_t> occurrences_;
  Array<std::int32_t> live_;
};

}  // namespace shoal
