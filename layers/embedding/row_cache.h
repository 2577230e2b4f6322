#pragma once

#include "shoal/layers/embedding/id_map.h"
#include "shoal/layers/embedding/row_prefetcher.h"
#include "shoal/layers/embedding/table_counters.h"

namespace shoal {

// Keeps the rows in use on the device, for a table that lives in the host's memory. Any row may take any
// line. A clock hand chooses the lines to give up, and passes over one that was hit since it last came by.
// A row has one valid copy at a time, so the cache changes no result.
class RowCache {
 public:
  RowCache(Device& device, const TableSpec& spec, Index most_slots, const RowArrays& home);

  const RowArrays& arrays() const { return store_.arrays(); }
  Index lines() const { return slot_in_line_.size(); }
  void grow(Index slots);

  // lines[i] = the line that holds slots[i] from now until the next `fetch`, or kNone for kNone. At most
  // `lines()` slots are named, no two alike. A row that is `fresh` has no values to bring. In evaluation,
  // which changes no row, `fresh` and `events` are null.
  void fetch(const std::int32_t* slots, const std::uint8_t* fresh, Index count, std::int32_t* lines,
             TableEvents* events);
  // Brings as many rows as fit beside those of the last `fetch`, whose step may be running. Join
  // Stream::bus afterwards.
  void prefetch(const std::int32_t* slots, Index count);

  // Makes the host's rows current.
  void write_back();
  // The same, and forgets them, so that they may be changed there.
  void empty();

 private:
  CacheLines view() const;

  Device& device_;
  RowStore store_;
  RowArrays home_;
  bool read_only_;
  std::unique_ptr<Reservation> line_of_slot_;
  Index slots_ = 0;
  Array<std::int32_t> slot_in_line_;
  Array<std::int64_t> stamps_;
  Array<std::uint8_t> marks_;
  Array<std::int64_t> hand_;
  Array<std::int32_t> claimed_;  // For each slot of a call, the line that it is moving into.
  RowPrefetcher prefetcher_;
  std::int64_t turn_ = 0;  // A fetch has an even one, and the prefetch after it the next.
  bool is_empty_ = true;
  bool is_dirty_ = false;  // Whether a line may be newer than the host's row.
};

}  // namespace shoal
