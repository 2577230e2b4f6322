#pragma once

#include <deque>

#include "shoal/framework/batch.h"
#include "shoal/layers/embedding/row_limit.h"
#include "shoal/layers/embedding/row_start.h"

namespace shoal {

// This rank's shards of all tables, and all that decides which ids they hold: admission, the limit of rows,
// and the evictor. This is the part of a step that the host steers, so it is never recorded.
class Shards {
 public:
  static constexpr Index kMostTables = 4096;

  Shards(Device& device, Group& group, RandomKey seed);

  Table& add(TableSpec spec);
  Index count() const { return count_of(shards_); }
  Table& table(Index number) { return shards_[number].table; }

  // These two take each table's distinct ids, which this rank owns. `find` changes no table.
  void find(std::span<const DistinctIds> ids);
  // Collective.
  void admit(std::span<const DistinctIds> ids, const Batch& batch);
  // Afterwards: where the ids are among the table's working rows. Fresh rows are yet to be started.
  const Placed& placed(Index table) const { return shards_[table].placed; }

  bool has_caches() const;
  // Starts the rows of the next step on their way into the caches.
  void prefetch(std::span<const DistinctIds> ids);
  // After the update.
  void evict_idle(Index step);
  // After ids were added outside a step.
  void note_added_rows(const Table& table);

  // `watcher` gets every table's slots in `admit`, before any row changes. It may queue work, or wait.
  using RowWatcher = std::function<void(std::span<const Admission>)>;
  void watch_rows(RowWatcher watcher) { row_watcher_ = std::move(watcher); }

  // Waits for the device. The events then start from zero.
  std::vector<TableCounters> take_counters();

  // Seconds since 1970. Only the first rank's is asked.
  void set_wall_clock(std::function<std::int64_t()> clock) { wall_clock_ = std::move(clock); }

 private:
  struct Shard {
    Shard(Device& device, TableSpec spec, RandomKey seed, TableCounters* counters);

    Table table;
    EvictionPool pool;
    Array<std::int32_t> slots, notes, lines, slots_ahead;
    Array<std::uint8_t> fresh;
    Placed placed;
  };

  std::vector<TableCounters> read_counters();
  std::vector<Admission> open_step(std::span<const DistinctIds> ids);
  void read_clocks(const Batch& batch);
  void make_room(std::span<const Admission> steps);
  std::vector<Index> excess_rows();
  void keep_limits(std::span<const Admission> steps, Index step);
  void place(std::span<const Admission> steps, bool training);

  Device& device_;
  Group& group_;
  RandomKey seed_;
  RowLimit limit_;
  std::function<std::int64_t()> wall_clock_;
  RowWatcher row_watcher_;
  Array<TableCounters> counters_;
  std::deque<Shard> shards_;
};

}  // namespace shoal
