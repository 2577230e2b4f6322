// A prefetch lists the distinct misses of each set, gives them lines, and copies them.
#include <limits>

#include "shoal/framework/error.h"
#include "shoal/framework/launch_parts.h"
#include "shoal/layers/quantized/packed_cache.h"

namespace shoal {

struct PackedCache::Miss {
  Index key;
  const std::byte* row;
  std::int32_t lead, bytes;
  Index line;
  std::int32_t earlier;  // Of its set.
};

namespace {

using Miss = PackedCache::Miss;

constexpr std::int32_t kNoMiss = -1;
constexpr std::int32_t kMostOccurrences = 1 << 30;
constexpr Index kCopiers = 8192;

SHOAL_HOST_DEVICE std::int32_t exchange(std::int32_t* word, std::int32_t value) {
  std::int32_t before = atomic_load(word);
  while (before != value) {
    const std::int32_t seen = atomic_exchange_if(word, before, value);
    if (seen == before) {
      break;
    }
    before = seen;
  }
  return before;
}

struct State {
  CacheView cache;
  Index clock;
  Index* stamps;
  std::int32_t* seen_at;
  std::int32_t* occurrences;  // Null for LRU.
  std::int32_t* last_misses;
  Miss* misses;
  std::int32_t* miss_count;
  PackedCache::Counts* counts;
};

struct ListMisses {
  BagLookup job;
  State state;
  Index workers;

  SHOAL_HOST_DEVICE void visit(Index row) const {
    const Index key = job.table.cache.first_key + row;
    count_in(&state.counts->indices);
    if (state.occurrences != nullptr && atomic_load(state.occurrences + key) < kMostOccurrences) {
      atomic_add(state.occurrences + key, 1);
    }
    const auto now = static_cast<std::int32_t>(state.clock);
    if (exchange(state.seen_at + key, now) == now) {
      return;
    }
    count_in(&state.counts->distinct);
    if (const Index line = state.cache.line_of(key); line != kNoRow) {
      state.stamps[line] = state.clock;
      return;
    }
    const std::int32_t miss = take_ticket(state.miss_count);
    state.misses[miss] = {
        key,
        job.table.data + row * job.table.stride,
        static_cast<std::int32_t>(job.table.cache.lines - state.cache.lines),
        static_cast<std::int32_t>(job.table.stride % 4 == 0 ? round_up(job.table.coding.bytes(), 4)
                                                            : job.table.coding.bytes()),
        kNoRow,
        exchange(state.last_misses + state.cache.set_of(key), miss)};
  }

  SHOAL_HOST_DEVICE void operator()(Index worker) const {
    const Extent positions = job.all_positions();
    for (Index position = positions.begin + worker; position < positions.end; position += workers) {
      if (const Index row = job.row_at(position, true); row != kNoRow) {
        visit(row);
      }
    }
  }
};

// The first miss of each set does the work of all.
struct AssignLines : State {
  SHOAL_HOST_DEVICE Index frequency(Index key) const { return occurrences != nullptr ? occurrences[key] : 0; }

  // The most frequent that has no line yet. The key decides a tie, so that timing does not.
  SHOAL_HOST_DEVICE Miss* next_candidate(std::int32_t last) const {
    Miss* best = nullptr;
    for (std::int32_t number = last; number != kNoMiss; number = misses[number].earlier) {
      Miss& miss = misses[number];
      if (miss.line != kNoRow) {
        continue;
      }
      const Index lead = best == nullptr ? 1 : frequency(miss.key) - frequency(best->key);
      best = lead > 0 || (lead == 0 && miss.key < best->key) ? &miss : best;
    }
    return best;
  }

  SHOAL_HOST_DEVICE Index worth(Index line) const {
    if (cache.keys[line] == kNoRow) {
      return -1;
    }
    return occurrences != nullptr ? frequency(cache.keys[line]) : stamps[line];
  }

  // Of the ways that are not `taken`, the one that is worth the least.
  SHOAL_HOST_DEVICE int next_victim(Index first_line, std::uint32_t taken) const {
    int victim = -1;
    for (int way = 0; way < cache.ways; ++way) {
      if (((taken >> way) & 1U) == 0 &&
          (victim < 0 || worth(first_line + way) < worth(first_line + victim))) {
        victim = way;
      }
    }
    return victim;
  }

  SHOAL_HOST_DEVICE void operator()(Index number) const {
    if (number >= *miss_count || misses[number].earlier != kNoMiss) {
      return;
    }
    const Index set = cache.set_of(misses[number].key);
    const std::int32_t last = exchange(last_misses + set, kNoMiss);
    std::uint32_t taken = 0;
    for (int turn = 0; turn < cache.ways; ++turn) {
      Miss* miss = next_candidate(last);
      const int way = next_victim(set * cache.ways, taken);
      const Index line = set * cache.ways + way;
      if (miss == nullptr || worth(line) > (occurrences != nullptr ? frequency(miss->key) : clock - 1)) {
        return;
      }
      taken |= 1U << way;
      miss->line = line;
      cache.keys[line] = miss->key;
      stamps[line] = clock;
    }
  }
};

struct CopyMisses : State {
  template <class Word>
  SHOAL_HOST_DEVICE void copy(const Miss& miss, Lanes lanes) const {
    auto* line = reinterpret_cast<Word*>(cache.lines + miss.line * cache.line_bytes + miss.lead);
    lanes.each(miss.bytes / Index{sizeof(Word)},
               [&](Index word) { line[word] = reinterpret_cast<const Word*>(miss.row)[word]; });
  }

  SHOAL_HOST_DEVICE void operator()(Index copier, Lanes lanes) const {
    Index uncached = 0;
    for (Index number = copier; number < *miss_count; number += kCopiers) {
      const Miss miss = misses[number];
      if (miss.line == kNoRow) {
        ++uncached;
      } else {
        (reinterpret_cast<std::uintptr_t>(miss.row) | miss.bytes) % 4 == 0 ? copy<std::uint32_t>(miss, lanes)
                                                                           : copy<std::byte>(miss, lanes);
      }
    }
    if (lanes.leader() && uncached > 0) {
      atomic_add(&counts->uncached, uncached);
    }
    if (lanes.leader() && copier == 0) {
      ++counts->calls;
      counts->misses += *miss_count;
    }
  }
};

struct Forget {
  Index* keys;
  Extent gone;

  SHOAL_HOST_DEVICE void operator()(Index line) const {
    keys[line] = keys[line] >= gone.begin && keys[line] < gone.end ? kNoRow : keys[line];
  }
};

}  // namespace

PackedCache::PackedCache(Device& device, std::span<PackedTable* const> tables, const Settings& settings)
    : device_(device),
      policy_(settings.policy),
      lines_(device),
      keys_(device),
      stamps_(device),
      seen_at_(device),
      occurrences_(device),
      last_misses_(device),
      misses_(device),
      miss_count_(device, 1),
      counts_(device, 1) {
  require(settings.ways == 32 || (settings.ways == 1 && policy_ == Policy::lru),
          "a cache has 32 ways, or 1 under LRU");
  Index keys = 0;
  for (const PackedTable* table : tables) {
    keys += larger<Index>(table->view().rows, 1);
    view_.line_bytes =
        larger(view_.line_bytes,
               round_up(PackedTable::lead_of(table->view().coding) + table->view().coding.bytes(), 16));
  }
  seen_at_.resize(keys);
  occurrences_.resize(policy_ == Policy::lfu ? keys : 0);
  const Index fitting =
      (device.total_memory() - device.live_bytes()) / 2 / (view_.line_bytes + 2 * Index{sizeof(Index)});
  const Index rows = settings.rows > 0 ? smaller(settings.rows, 2 * keys) : smaller(keys / 5, fitting);
  view_.ways = settings.ways;
  view_.sets = static_cast<std::int32_t>(
      std::clamp<Index>(ceil_div(rows, view_.ways), 1, std::numeric_limits<std::int32_t>::max()));
  const Index lines = Index{view_.sets} * view_.ways;
  view_.keys = keys_.resize(lines);
  view_.lines = lines_.resize(lines * view_.line_bytes + PackedTable::kOverread);
  stamps_.resize(lines);
  last_misses_.resize(view_.sets);
  keys_.fill_bytes(0xff);
  last_misses_.fill_bytes(0xff);
  lines_.fill_bytes(0);
  seen_at_.fill_bytes(0);
  occurrences_.fill_bytes(0);
  counts_.fill_bytes(0);

  CacheView of_table = view_;
  for (PackedTable* table : tables) {
    of_table.lines = view_.lines + PackedTable::lead_of(table->view().coding);
    table->set_cache(of_table);
    of_table.first_key += larger<Index>(table->view().rows, 1);
  }
}

void PackedCache::prefetch(std::span<const BagLookup> lookups, Index positions) {
  const Index most_misses = smaller(positions, seen_at_.size());
  require(most_misses <= std::numeric_limits<std::int32_t>::max(),
          "a cache takes fewer than 2^31 indices at a time");
  auto* misses = reinterpret_cast<Miss*>(misses_.resize(most_misses * Index{sizeof(Miss)}));
  const State state{
      view_,  ++clock_,           stamps_.data(), seen_at_.data(), occurrences_.data(), last_misses_.data(),
      misses, miss_count_.data(), counts_.data()};
  miss_count_.fill_bytes(0);
  Parts<ListMisses> parts;
  for (const BagLookup& lookup : lookups) {
    if (const Index workers = ceil_div(positions, count_of(lookups)); lookup.table.cache.keys == view_.keys) {
      parts.add(workers, {lookup, state, workers});
    }
  }
  for_each(device_, parts);
  for_each(device_, most_misses, AssignLines{state});
  for_rows(device_, kCopiers, CopyMisses{state});
}

void PackedCache::forget(const PackedTable& table, Extent rows) {
  const CacheView& cache = table.view().cache;
  if (cache.keys == view_.keys && clock_ > 0) {
    for_each(device_, keys_.size(),
             Forget{view_.keys, {cache.first_key + rows.begin, cache.first_key + rows.end}});
  }
}

}  // namespace shoal
