#pragma once

#include "shoal/layers/embedding/id_map.h"

namespace shoal {

// What has happened to a shard since its figures were last taken.
struct TableEvents {
  std::int64_t occurrences;
  std::int64_t distinct;  // Ids that occurred, once for each step.
  std::int64_t admitted;
  std::int64_t rejected;  // Those of the distinct ids that went without a row.
  std::int64_t evicted;
  std::int64_t cache_hits;
  std::int64_t cache_misses;  // Rows that crossed the bus for a step, ahead of it or not.
  std::int64_t left_out_targets;
  std::int64_t left_out_negatives;
  std::int64_t bytes_sent;
};

// All that the host may want to know of a shard, on the device.
struct TableCounters {
  IdMapSizes rows;
  IdMapSizes waiting;
  TableEvents events;
};

}  // namespace shoal
