#include "shoal/framework/launch.h"
#include "shoal/layers/embedding/row_cache.h"

namespace shoal {

namespace {

constexpr Index kSlotBytes = sizeof(std::int32_t);

// Keeps the lines that are wanted from being given up.
struct Hold {
  CacheLines cache;
  const std::int32_t* slots;
  const std::uint8_t* fresh;
  TableEvents* events;
  bool ahead;

  SHOAL_HOST_DEVICE void operator()(Index i) const {
    if (slots[i] == kNone) {
      return;
    }
    const std::int32_t line = cache.line_of_slot[slots[i]];
    const bool hit = line != kNone && cache.marks[line] != CacheLines::kBroughtAhead;
    if (line != kNone) {
      cache.stamps[line] = cache.turn + (ahead ? 1 : 0);
    }
    if (line != kNone && !ahead) {
      cache.marks[line] = hit ? CacheLines::kHit : CacheLines::kIdle;
    }
    if (events != nullptr && fresh[i] == 0) {
      tally(hit ? &events->cache_hits : &events->cache_misses, 1);
    }
  }
};

struct Claim {
  CacheLines cache;
  const std::int32_t* slots;
  std::int32_t* claimed;
  std::int32_t* lines;

  SHOAL_HOST_DEVICE void operator()(Index i) const {
    const std::int32_t held = slots[i] == kNone ? kNone : cache.line_of_slot[slots[i]];
    claimed[i] = slots[i] != kNone && held == kNone ? cache.take_line(false) : kNone;
    lines[i] = held != kNone ? held : claimed[i];
  }
};

// The movers take turns at the runs of the list.
struct Swap {
  CacheLines cache;
  const std::int32_t* slots;
  const std::uint8_t* fresh;
  const std::int32_t* claimed;
  Index count;
  Index movers;

  SHOAL_HOST_DEVICE void move_in(Index i, Lanes lanes) const {
    const std::int32_t line = claimed[i];
    if (const std::int32_t leaving = cache.slot_to_save(line); leaving != kNone) {
      copy_row(cache.home, leaving, cache.cached, line, lanes);
    }
    if (fresh == nullptr || fresh[i] == 0) {
      copy_row(cache.cached, line, cache.home, slots[i], lanes);
    }
    cache.assign(line, slots[i], lanes);
  }

  SHOAL_HOST_DEVICE void operator()(Index mover, Lanes lanes) const {
    for (Index first = mover * Lanes::kCount; first < count; first += movers * Lanes::kCount) {
      const bool moves = first + lanes.lane < count && claimed[first + lanes.lane] != kNone;
      lanes.each_that(moves, [&](int lane) { move_in(first + lane, lanes); });
    }
  }
};

struct WriteBack {
  CacheLines cache;

  SHOAL_HOST_DEVICE void operator()(Index line, Lanes lanes) const {
    if (cache.slot_in_line[line] != kNone) {
      copy_row(cache.home, cache.slot_in_line[line], cache.cached, line, lanes);
    }
  }
};

}  // namespace

RowCache::RowCache(Device& device, const TableSpec& spec, Index most_slots, const RowArrays& home)
    : device_(device),
      store_(device, spec, spec.cache_rows, RowStore::Place::device),
      home_(home),
      read_only_(spec.frozen),
      line_of_slot_(device.reserve(most_slots * kSlotBytes)),
      slot_in_line_(device, spec.cache_rows),
      stamps_(device, spec.cache_rows),
      marks_(device, spec.cache_rows),
      hand_(device, 1),
      claimed_(device),
      prefetcher_(device, spec) {
  store_.grow(spec.cache_rows);
  slot_in_line_.fill_bytes(0xff);
  stamps_.fill_bytes(0);
  marks_.fill_bytes(CacheLines::kIdle);
  hand_.fill_bytes(0);
}

CacheLines RowCache::view() const {
  return {store_.arrays(),
          home_,
          read_only_,
          reinterpret_cast<std::int32_t*>(line_of_slot_->data()),
          slot_in_line_.data(),
          stamps_.data(),
          marks_.data(),
          hand_.data(),
          lines(),
          turn_};
}

void RowCache::grow(Index slots) {
  if (slots > slots_) {
    line_of_slot_->commit(slots * kSlotBytes);
    device_.fill(view().line_of_slot + slots_, 0xff, (slots - slots_) * kSlotBytes);
    slots_ = slots;
  }
}

void RowCache::fetch(const std::int32_t* slots, const std::uint8_t* fresh, Index count, std::int32_t* lines,
                     TableEvents* events) {
  turn_ += 2;
  is_empty_ = false;
  is_dirty_ = is_dirty_ || (events != nullptr && !read_only_);
  for_each(device_, count, Hold{view(), slots, fresh, events, false});
  for_each(device_, count, Claim{view(), slots, claimed_.resize(count), lines});
  const Index movers = smaller(kRowMovers, ceil_div(count, Lanes::kOnGpu));
  for_rows(device_, movers, Swap{view(), slots, fresh, claimed_.data(), count, movers});
}

void RowCache::prefetch(const std::int32_t* slots, Index count) {
  for_each(device_, count, Hold{view(), slots, nullptr, nullptr, true});
  prefetcher_.bring(view(), slots, count, slots_);
}

void RowCache::write_back() {
  if (std::exchange(is_dirty_, false)) {
    for_rows(device_, lines(), WriteBack{view()});
  }
}

void RowCache::empty() {
  write_back();
  if (!is_empty_) {
    slot_in_line_.fill_bytes(0xff);
    device_.fill(line_of_slot_->data(), 0xff, slots_ * kSlotBytes);
    is_empty_ = true;
  }
}

}  // namespace shoal
