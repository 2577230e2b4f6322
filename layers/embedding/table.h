#pragma once

#include <limits>

#include "shoal/layers/embedding/count_sketch.h"
#include "shoal/layers/embedding/row_cache.h"

namespace shoal {

// One rank's shard of a table: which ids have a row, their rows, and the count filter's memory of the rest.
class Table {
 public:
  static constexpr Index kMostSlots = std::numeric_limits<std::int32_t>::max() - 1;

  // `counters` is on the device, and starts as zeros.
  Table(Device& device, TableSpec spec, RandomKey seed, TableCounters* counters);

  Device& device() const { return device_; }
  const TableSpec& spec() const { return spec_; }
  TableCounters* counters() const { return counters_; }
  // Of a row's first values, with its id.
  RandomKey key() const { return key_; }

  IdMap& ids() { return ids_; }
  // Each is null unless the table has one.
  IdMap* waiting() const { return waiting_.get(); }
  CountSketch* sketch() const { return sketch_.get(); }
  RowCache* cache() const { return cache_.get(); }

  // A table with no filter needs counters only for ids that waited under an earlier threshold.
  void keep_counters();

  // The rows that a step works on: by line if there is a cache, and else by slot.
  const RowArrays& working_rows() const { return cache_ ? cache_->arrays() : store_.arrays(); }
  // All rows by slot. With a cache they are current after `settle`.
  const RowStore& store() const { return store_; }
  // Before reading or writing the table outside a step.
  void settle();

  // Promises that training brings no id that lacks a row.
  void close() { closed_ = true; }
  bool is_closed() const { return closed_; }
  bool takes_new_ids() const { return !closed_ && !spec_.frozen; }

  // Before a kernel that may add this many ids. If memory runs out, the error says what would help.
  void make_room_for_rows(Index count);
  void make_room_for_waiting(Index count);

  // The time by the table's clock. Empty until the clock has had a reading.
  std::optional<std::int64_t>& now() { return now_; }
  // The steps since the clock last moved.
  Index& clock_stood_for() { return clock_stood_for_; }

 private:
  Device& device_;
  TableSpec spec_;
  RandomKey key_;
  TableCounters* counters_;
  IdMap ids_;
  RowStore store_;
  std::unique_ptr<IdMap> waiting_;
  std::unique_ptr<CountSketch> sketch_;
  std::unique_ptr<RowCache> cache_;
  bool closed_ = false;
  std::optional<std::int64_t> now_;
  Index clock_stood_for_ = 0;
};

}  // namespace shoal
