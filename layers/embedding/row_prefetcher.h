#pragma once

#include "shoal/layers/embedding/cache_lines.h"
#include "shoal/layers/embedding/grouping.h"
#include "shoal/layers/embedding/row_store.h"

namespace shoal {

// Brings rows into a cache ahead of their step, as many as it has room for.
//
// Rows at random places cross the bus at a third of its speed, since each needs its page's address
// translated. So both directions go in the order of the host's pages, and rows that leave wait in a buffer
// for their turn.
class RowPrefetcher {
 public:
  RowPrefetcher(Device& device, const TableSpec& spec);

  // The slots are distinct, below `slot_bound` or kNone, and those in the cache are stamped. The rows cross
  // on Stream::bus, while the next table plans its own; the caller joins it.
  void bring(const CacheLines& cache, const std::int32_t* slots, Index count, Index slot_bound);

  struct Move {
    std::int32_t arriving, line, leaving;
  };

 private:
  Device& device_;
  Index most_moves_;
  RowStore departures_;
  Array<Move> moves_;
  Array<std::int32_t> ticket_;
  Array<std::int32_t> pages_;  // Of each move's arriving row, and then of each leaving one.
  Grouping by_page_;
};

}  // namespace shoal
