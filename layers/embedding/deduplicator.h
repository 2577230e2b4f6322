#pragma once

#include "shoal/layers/embedding/id_map.h"

namespace shoal {

// Finds the distinct ids of several lists, each in the order of its first positions, without waiting for the
// device. The lists share their launches.
class Deduplicator {
 public:
  struct Shape {
    Index positions = 0;
    Index most_distinct = 0;
  };

  struct Cell {
    std::int32_t first_position;
    std::int32_t occurrences;  // Less one, so that a cell starts as all ones.
  };

  explicit Deduplicator(Device& device);

  // The memory of one list.
  static Index bytes_for(Index positions, Index most_distinct);

  // Host work, after which the addresses below are known.
  void prepare(std::span<const Shape> lists);
  // To fill before `run`. occurrences[p] is how often position p counts: 0 for an id that is only read, and
  // kNone for no id at all.
  Id* ids(Index list) const { return ids_.data() + lists_[list].first_position; }
  std::int32_t* occurrences(Index list) const { return occurrences_.data() + lists_[list].first_position; }
  void run();

  Index lists() const { return count_of(lists_); }
  Index positions(Index list) const { return lists_[list].positions; }
  DistinctIds distinct(Index list) const;
  // For each position, its number among the distinct ids, or kNone.
  std::int32_t* index_of(Index list) const { return index_of_.data() + lists_[list].first_position; }

  // The id that had number orders[list][i] gets number i. This uses up `ids` and `occurrences`.
  void reorder(std::span<const std::int32_t* const> orders);

 private:
  struct List {
    Index positions, capacity;
    Index first_position, first_distinct;
  };

  Device& device_;
  std::vector<List> lists_;
  Array<Id> ids_;
  Array<std::int32_t> occurrences_;
  Array<Cell> cells_;
  Array<std::int32_t> firsts_so_far_;
  Array<std::int32_t> index_of_;
  Array<Id> distinct_ids_;
  Array<std::int32_t> distinct_occurrences_;
  Array<std::int32_t> first_positions_;
  Array<std::int32_t> live_;
  bool reordered_ = false;
};

}  // namespace shoal
