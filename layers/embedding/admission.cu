#include "shoal/framework/launch_parts.h"
#include "shoal/layers/embedding/admission.h"

namespace shoal {
namespace {

constexpr Index kIdGrain = 1024;

void prefetch_after(const IdMapView& map, const DistinctIds& wanted, Index i) {
  constexpr Index kNear = 8;
  if (wanted.has(i + 2 * kNear)) {
    map.prefetch(wanted.ids[i + 2 * kNear], wanted.ids[i + kNear]);
  }
}

struct Find {
  IdMapView map;
  DistinctIds wanted;
  std::int32_t* slots;

  void foresee(Index i) const { prefetch_after(map, wanted, i); }

  SHOAL_HOST_DEVICE void operator()(Index i) const {
    slots[i] = wanted.has(i) ? map.find(wanted.ids[i]) : kNone;
  }
};

struct Admit {
  IdMapView rows;
  IdMapView waiting;
  SketchView sketch;
  Admission step;
  std::int64_t threshold;
  std::int64_t now;
  bool counts;
  bool adds;

  void foresee(Index i) const { prefetch_after(rows, step.ids, i); }

  // Returns the id's count with this step, and remembers it if that is below the threshold.
  SHOAL_HOST_DEVICE std::int64_t count_newcomer(Index i, Id id, std::int64_t occurrences) const {
    if (sketch.words != nullptr) {
      const std::int64_t count = sketch.estimate(id) + occurrences;
      step.notes[i] = count < threshold ? static_cast<std::int32_t>(count) : kNone;
      return count;
    }
    if (waiting.buckets == nullptr) {
      return occurrences;
    }
    const std::int32_t counter = waiting.find(id);
    const IdEntry entry{id, occurrences + (counter == kNone ? 0 : waiting.entries[counter].count), now};
    if (entry.count >= threshold) {
      step.notes[i] = counter;
    } else if (counter == kNone) {
      waiting.add(entry);
    } else {
      waiting.entries[counter].count = entry.count;
      waiting.entries[counter].last_seen = now;
    }
    return entry.count;
  }

  SHOAL_HOST_DEVICE void operator()(Index i) const {
    if (step.notes != nullptr) {
      step.notes[i] = kNone;
    }
    std::int32_t slot = kNone;
    bool fresh = false;
    if (step.ids.has(i)) {
      const Id id = step.ids.ids[i];
      const std::int32_t occurrences = counts ? step.ids.occurrences[i] : 0;
      slot = rows.find(id);
      if (occurrences > 0 && slot != kNone) {
#ifdef __CUDA_ARCH__
        atomic_add(&rows.entries[slot].count, std::int64_t{occurrences});  // Only to save waiting for a read.
#else
        rows.entries[slot].count += occurrences;
#endif
        rows.entries[slot].last_seen = now;
      } else if (occurrences > 0 && adds) {
        const std::int64_t count = count_newcomer(i, id, occurrences);
        fresh = count >= threshold;
        slot = fresh ? rows.add({id, count, now}) : kNone;
      }
    }
    step.slots[i] = slot;
    step.fresh[i] = fresh ? 1 : 0;
  }
};

struct DropCounters {
  IdMapView waiting;
  const std::int32_t* counters;

  SHOAL_HOST_DEVICE void operator()(Index i) const {
    if (counters[i] != kNone) {
      waiting.erase(counters[i]);
    }
  }
};

// A call takes a run of ids, so that few additions reach the counters.
struct CountEvents {
  static constexpr Index kRun = 256;

  Admission step;
  TableEvents* events;

  SHOAL_HOST_DEVICE void operator()(Index run, Lanes lanes) const {
    std::uint32_t occurrences = 0;
    std::uint32_t distinct = 0;
    std::uint32_t admitted = 0;
    std::uint32_t rejected = 0;
    const Index end = smaller((run + 1) * kRun, step.ids.count());
    for (Index i = run * kRun + lanes.lane; i < end; i += Lanes::kCount) {
      const bool occurred = step.ids.occurrences[i] > 0;
      occurrences += step.ids.occurrences[i];
      distinct += occurred ? 1 : 0;
      admitted += step.fresh[i];
      rejected += occurred && step.slots[i] == kNone ? 1 : 0;
    }
    tally(&events->occurrences, occurrences);
    tally(&events->distinct, distinct);
    tally(&events->admitted, admitted);
    tally(&events->rejected, rejected);
  }
};

}  // namespace

void find_rows(Device& device, std::span<const Admission> tables) {
  Parts<Find> parts;
  for (const Admission& step : tables) {
    parts.add(step.ids.capacity, {step.table->ids().view(), step.ids, step.slots});
  }
  for_each(device, parts, kIdGrain);
}

void admit_rows(Device& device, std::span<const Admission> tables) {
  Parts<Admit> parts;
  for (const Admission& step : tables) {
    Table& table = *step.table;
    parts.add(
        step.ids.capacity,
        {table.ids().view(), table.waiting() != nullptr ? table.waiting()->view() : IdMapView{},
         table.sketch() != nullptr ? table.sketch()->view() : SketchView{}, step, table.spec().admit_count,
         table.now().value_or(0), !table.spec().frozen, table.takes_new_ids()});
  }
  for_each(device, parts, kIdGrain);
}

void close_admissions(Device& device, std::span<const Admission> tables) {
  Parts<DropCounters> drops;
  Parts<CountEvents> counts;
  for (const Admission& step : tables) {
    if (step.table->waiting() != nullptr) {
      drops.add(step.ids.capacity, {step.table->waiting()->view(), step.notes});
    }
    counts.add(ceil_div(step.ids.capacity, CountEvents::kRun), {step, &step.table->counters()->events});
  }
  for_each(device, drops);
  for_rows(device, counts);
}

}  // namespace shoal
