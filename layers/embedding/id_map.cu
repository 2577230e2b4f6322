#include "shoal/framework/error.h"
#include "shoal/framework/launch.h"
#include "shoal/layers/embedding/id_map.h"

namespace shoal {
namespace {

constexpr Index kCellBytes = sizeof(std::uint64_t);
constexpr Index kFewestCells = 16;

struct OpenSlots {
  IdMapView map;
  Index first;

  SHOAL_HOST_DEVICE void operator()(Index i) const {
    map.entries[first + i] = {0, IdEntry::kFree};
    map.free_slots[first + i] = static_cast<std::int32_t>(first + i);
  }
};

struct Reenter {
  IdMapView map;

  SHOAL_HOST_DEVICE void operator()(Index slot) const {
    if (map.holds(slot)) {
      map.enter(map.entries[slot].id, static_cast<std::int32_t>(slot));
    }
  }
};

struct EraseIdle {
  IdMapView map;
  std::int64_t oldest;
  std::int64_t* erased;

  SHOAL_HOST_DEVICE void operator()(Index slot) const {
    if (map.holds(slot) && map.entries[slot].last_seen < oldest) {
      map.erase(static_cast<std::int32_t>(slot));
      if (erased != nullptr) {
        tally(erased, 1);
      }
    }
  }
};

struct Stamp {
  IdEntry* entries;
  std::int64_t last_seen;

  SHOAL_HOST_DEVICE void operator()(Index slot) const { entries[slot].last_seen = last_seen; }
};

}  // namespace

IdMap::IdMap(Device& device, Index most_ids, IdMapSizes* sizes)
    : device_(device),
      most_ids_(most_ids),
      sizes_(sizes),
      cells_(device.reserve((2 * most_ids + kFewestCells) * kCellBytes)),
      entries_(device.reserve(most_ids * Index{sizeof(IdEntry)})),
      free_slots_(device.reserve(most_ids * Index{sizeof(std::int32_t)})) {
  rebuild_index(kFewestCells);
}

IdMapView IdMap::view() const {
  return {reinterpret_cast<IdBucket*>(cells_->data()), cell_count_ / IdBucket::kCells,
          reinterpret_cast<IdEntry*>(entries_->data()), reinterpret_cast<std::int32_t*>(free_slots_->data()),
          sizes_};
}

// The index is built half full, and again when ids and tombstones might take three quarters of it.
bool IdMap::is_crowded(Index count) const {
  return 4 * (used_cells_bound_ + count) > 3 * cell_count_;
}

bool IdMap::may_lack_room(Index count) const {
  return size_bound_ + count > capacity_ || is_crowded(count);
}

void IdMap::learn(const IdMapSizes& sizes) {
  size_bound_ = sizes.ids;
  used_cells_bound_ = Index{sizes.ids} + sizes.tombstones;
}

Index IdMap::size() {
  learn(download(device_, sizes_, 1).front());
  return size_bound_;
}

Index IdMap::capacity_for(Index count) const {
  const Index needed = size_bound_ + count;
  ensure(needed <= most_ids_, "one rank has room for at most {}", most_ids_);
  // Growing moves nothing, so small steps cost little and waste little.
  return needed <= capacity_ ? capacity_ : smaller(most_ids_, larger(needed, capacity_ + capacity_ / 32));
}

void IdMap::make_room(Index count) {
  const Index capacity = capacity_for(count);
  if (capacity > capacity_) {
    entries_->commit(capacity * Index{sizeof(IdEntry)});
    free_slots_->commit(capacity * Index{sizeof(std::int32_t)});
    for_each(device_, capacity - capacity_, OpenSlots{view(), capacity_});
    capacity_ = capacity;
  }
  if (is_crowded(count)) {
    rebuild_index(larger(cell_count_, round_up(2 * (size_bound_ + count), IdBucket::kCells)));
  }
  size_bound_ += count;
  used_cells_bound_ += count;
}

// In place: the slots hold all that the index knew.
void IdMap::rebuild_index(Index cells) {
  cells_->commit(cells * kCellBytes);
  cell_count_ = cells;
  device_.fill(cells_->data(), 0, cells * kCellBytes);
  device_.fill(&sizes_->tombstones, 0, sizeof(std::int32_t));
  for_each(device_, capacity_, Reenter{view()});
  used_cells_bound_ = size_bound_;
}

void IdMap::erase_idle(std::int64_t oldest, std::int64_t* erased) {
  for_each(device_, capacity_, EraseIdle{view(), oldest, erased});
}

void IdMap::stamp_all(std::int64_t last_seen) {
  for_each(device_, capacity_, Stamp{view().entries, last_seen});
}

IdMap::Listing IdMap::list(Index& cursor, Index count) const {
  constexpr Index kShortestRead = 4096;
  Listing found;
  while (count_of(found.slots) < count) {
    ensure(cursor < capacity_, "a table holds fewer ids than it has counted");
    const Index length = smaller(capacity_ - cursor, larger(count - count_of(found.slots), kShortestRead));
    for (const IdEntry& entry : download(device_, view().entries + cursor, length)) {
      if (count_of(found.slots) == count) {
        break;
      }
      if (entry.count != IdEntry::kFree) {
        found.slots.push_back(static_cast<std::int32_t>(cursor));
        found.entries.push_back(entry);
      }
      ++cursor;
    }
  }
  return found;
}

}  // namespace shoal
