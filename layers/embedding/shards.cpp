#include "shoal/layers/embedding/shards.h"

#include <algorithm>
#include <chrono>
#include <limits>

#include "shoal/framework/error.h"

namespace shoal {
namespace {

using Clock = TableSpec::Clock;

constexpr std::int64_t kNoTime = std::numeric_limits<std::int64_t>::min();

std::int64_t system_seconds() {
  const auto since_1970 = std::chrono::system_clock::now().time_since_epoch();
  return std::chrono::duration_cast<std::chrono::seconds>(since_1970).count();
}

}  // namespace

Shards::Shard::Shard(Device& device, TableSpec spec, RandomKey seed, TableCounters* counters)
    : table(device, std::move(spec), seed, counters),
      pool(device),
      slots(device),
      notes(device),
      lines(device),
      slots_ahead(device),
      fresh(device) {}

Shards::Shards(Device& device, Group& group, RandomKey seed)
    : device_(device),
      group_(group),
      seed_(seed),
      limit_(device, group.host()),
      wall_clock_(system_seconds),
      counters_(device, kMostTables) {
  counters_.fill_bytes(0);
  device.synchronize();
}

Table& Shards::add(TableSpec spec) {
  require(count() < kMostTables, "tables.{}: a job has at most {} tables", spec.name, kMostTables);
  return shards_.emplace_back(device_, std::move(spec), seed_, counters_.data() + count()).table;
}

// Waits only until the sizes have stopped changing, which is early in a step: the census follows each change.
std::vector<TableCounters> Shards::read_counters() {
  std::vector<TableCounters> counters;
  device_.carry_on(Stream::census, [&] {
    group_.device().await();
    counters = download(device_, counters_.data(), count());
  });
  for (Index number = 0; number < count(); ++number) {
    table(number).ids().learn(counters[number].rows);
    if (IdMap* waiting = table(number).waiting()) {
      waiting->learn(counters[number].waiting);
    }
  }
  return counters;
}

std::vector<TableCounters> Shards::take_counters() {
  device_.branch(Stream::census, [] {});
  std::vector<TableCounters> counters = read_counters();
  device_.carry_on(Stream::census, [&] {
    for (Index number = 0; number < count(); ++number) {
      device_.fill(&counters_.data()[number].events, 0, sizeof(TableEvents));
    }
  });
  return counters;
}

std::vector<Admission> Shards::open_step(std::span<const DistinctIds> ids) {
  device_.join(Stream::census);
  std::vector<Admission> steps;
  for (Index number = 0; number < count(); ++number) {
    Shard& shard = shards_[number];
    const Index capacity = ids[number].capacity;
    const bool filters = shard.table.waiting() != nullptr || shard.table.sketch() != nullptr;
    steps.push_back({&shard.table, ids[number], shard.slots.resize(capacity), shard.fresh.resize(capacity),
                     filters ? shard.notes.resize(capacity) : nullptr});
  }
  return steps;
}

void Shards::find(std::span<const DistinctIds> ids) {
  const std::vector<Admission> steps = open_step(ids);
  find_rows(device_, steps);
  place(steps, false);
}

void Shards::admit(std::span<const DistinctIds> ids, const Batch& batch) {
  const std::vector<Admission> steps = open_step(ids);
  read_clocks(batch);
  make_room(steps);
  admit_rows(device_, steps);
  device_.branch(Stream::census, [&] { close_admissions(device_, steps); });
  keep_limits(steps, batch.step);
  if (row_watcher_) {
    row_watcher_(steps);
  }
  place(steps, true);
  for (const Admission& step : steps) {
    if (CountSketch* sketch = step.table->sketch()) {
      const bool has_all_ids = group_.size() == 1 || step.table->spec().sharding == Sharding::replicated;
      sketch->raise(step.ids, step.notes, has_all_ids ? nullptr : &group_);
    }
  }
}

void Shards::read_clocks(const Batch& batch) {
  const auto is_used = [this](Clock clock) {
    return std::any_of(shards_.begin(), shards_.end(),
                       [clock](const Shard& shard) { return shard.table.spec().clock == clock; });
  };
  std::int64_t data_time = batch.latest_time.value_or(kNoTime);
  if (is_used(Clock::data)) {
    group_.host().all_reduce(&data_time, 1, DType::i64, Reduction::max);
  }
  std::int64_t wall_time = kNoTime;
  if (is_used(Clock::wall)) {
    wall_time = group_.rank() == 0 ? wall_clock_() : kNoTime;
    group_.host().broadcast(&wall_time, sizeof(wall_time), 0);
  }
  for (Shard& shard : shards_) {
    const Clock clock = shard.table.spec().clock;
    const std::int64_t reading = clock == Clock::data ? data_time : wall_time;
    std::optional<std::int64_t>& now = shard.table.now();
    if (clock == Clock::step) {
      now = batch.step;
    } else if (now) {
      shard.table.clock_stood_for() = reading > *now ? 0 : shard.table.clock_stood_for() + 1;
      now = std::max(*now, reading);
    } else if (reading != kNoTime) {
      // Rows that the table started with are as old as the run, not as old as 1970.
      now = reading;
      shard.table.ids().stamp_all(reading);
    }
  }
}

void Shards::make_room(std::span<const Admission> steps) {
  const bool in_doubt = std::any_of(steps.begin(), steps.end(), [](const Admission& step) {
    const IdMap* waiting = step.table->waiting();
    return step.table->takes_new_ids() && (step.table->ids().may_lack_room(step.ids.capacity) ||
                                           (waiting != nullptr && waiting->may_lack_room(step.ids.capacity)));
  });
  if (in_doubt) {
    read_counters();
  }
  for (const Admission& step : steps) {
    if (step.table->takes_new_ids()) {
      step.table->make_room_for_rows(step.ids.capacity);
    }
    if (step.table->waiting() != nullptr) {
      step.table->make_room_for_waiting(step.ids.capacity);
    }
  }
}

// For each table, how far its rows on all ranks may be above its limit.
std::vector<Index> Shards::excess_rows() {
  std::vector<Index> excess(count());
  for (Index number = 0; number < count(); ++number) {
    const TableSpec& spec = table(number).spec();
    if (spec.max_rows && (spec.sharding != Sharding::replicated || group_.rank() == 0)) {
      excess[number] = table(number).ids().size_bound() - (group_.rank() == 0 ? *spec.max_rows : 0);
    }
  }
  group_.host().all_reduce(excess.data(), count(), DType::i64, Reduction::sum);
  return excess;
}

void Shards::keep_limits(std::span<const Admission> steps, Index step) {
  if (std::none_of(steps.begin(), steps.end(),
                   [](const Admission& one) { return one.table->spec().max_rows; })) {
    return;
  }
  std::vector<Index> excess = excess_rows();
  if (*std::max_element(excess.begin(), excess.end()) <= 0) {
    return;
  }
  read_counters();
  excess = excess_rows();
  std::vector<Overflow> overflows;
  for (Index number = 0; number < count(); ++number) {
    const TableSpec& spec = table(number).spec();
    if (excess[number] <= 0) {
      continue;
    }
    ensure(spec.on_full != TableSpec::OnFull::error,
           "table '{0}' is full: in step {1} it would hold {2} rows, counting any that it started with, and "
           "max_rows is {3}. In [tables.{0}] raise max_rows, set on_full to \"lru\" or \"lfu\", or keep "
           "fewer ids with admit_count or evict_after",
           spec.name, step, *spec.max_rows + excess[number], *spec.max_rows);
    overflows.push_back({steps[number], excess[number], &shards_[number].pool});
  }
  if (!overflows.empty()) {
    limit_.evict(overflows, step);
    device_.branch(Stream::census, [] {});
  }
}

void Shards::place(std::span<const Admission> steps, bool training) {
  for (Index number = 0; number < count(); ++number) {
    const Admission& step = steps[number];
    shards_[number].placed = {step.ids, step.slots, step.fresh};
    RowCache* cache = step.table->cache();
    if (cache == nullptr) {
      continue;
    }
    if (step.ids.capacity > cache->lines()) {
      group_.device().await();
      const Index live = download(device_, step.ids.live, 1).front();
      const std::string& name = step.table->spec().name;
      ensure(live <= cache->lines(),
             "table '{0}': a step needs {1} ids on this rank, and its cache has {2} rows; raise "
             "tables.{0}.cache_rows, or lower train.batch_size",
             name, live, cache->lines());
    }
    std::int32_t* lines = shards_[number].lines.resize(step.ids.capacity);
    cache->fetch(step.slots, training ? step.fresh : nullptr, step.ids.capacity, lines,
                 training ? &step.table->counters()->events : nullptr);
    shards_[number].placed.places = lines;
  }
}

bool Shards::has_caches() const {
  return std::any_of(shards_.begin(), shards_.end(),
                     [](const Shard& shard) { return shard.table.cache() != nullptr; });
}

void Shards::prefetch(std::span<const DistinctIds> ids) {
  std::vector<Admission> steps;
  for (Index number = 0; number < count(); ++number) {
    Shard& shard = shards_[number];
    if (shard.table.cache() != nullptr) {
      steps.push_back({&shard.table, ids[number], shard.slots_ahead.resize(ids[number].capacity)});
    }
  }
  find_rows(device_, steps);
  for (const Admission& step : steps) {
    step.table->cache()->prefetch(step.slots, step.ids.capacity);
  }
  device_.join(Stream::bus);
}

void Shards::note_added_rows(const Table& table) {
  for (Shard& shard : shards_) {
    if (&shard.table == &table) {
      shard.pool.bound.reset();
    }
  }
}

void Shards::evict_idle(Index step) {
  for (Shard& shard : shards_) {
    Table& table = shard.table;
    const TableSpec& spec = table.spec();
    if (!spec.evict_after || step % spec.evict_every != 0 || !table.now()) {
      continue;
    }
    device_.join(Stream::routing);  // A prefetch may be reading the index.
    device_.join(Stream::census);
    const std::int64_t oldest = *table.now() - *spec.evict_after;
    table.ids().erase_idle(oldest, &table.counters()->events.evicted);
    if (table.waiting() != nullptr) {
      table.waiting()->erase_idle(oldest, nullptr);
    }
    if (table.sketch() != nullptr) {
      table.sketch()->forget_idle(*table.now(), *spec.evict_after);
    }
    shard.pool.bound.reset();
    device_.branch(Stream::census, [] {});
  }
}

}  // namespace shoal
