#include <algorithm>

#include "shoal/framework/launch.h"
#include "shoal/layers/embedding/map_image.h"

namespace shoal {
namespace {

// A call takes a run of slots, so that few additions reach the counter.
constexpr Index kRun = 256;

struct FindRemoved {
  IdMapView map;
  const IdEntry* before;
  std::int32_t* count;
  Id* ids;  // Null to count them only.

  SHOAL_HOST_DEVICE void operator()(Index slot) const {
    const IdEntry old = before[slot];
    const bool has_left_slot =
        old.count != IdEntry::kFree && (!map.holds(slot) || map.entries[slot].id != old.id);
    if (has_left_slot && map.find(old.id) == kNone) {
      const std::int32_t ticket = take_ticket(count);
      if (ids != nullptr) {
        ids[ticket] = old.id;
      }
    }
  }
};

struct Take {
  const IdEntry* live;
  Index slots;
  Index compared;  // The slots from here on count as changed.
  IdEntry* image;
  std::int32_t* places;
  std::uint8_t* touched;
  std::int64_t* wanted;

  SHOAL_HOST_DEVICE bool has_changed(Index slot, const IdEntry& entry) const {
    if (slot >= compared || (touched != nullptr && touched[slot] != 0)) {
      return true;
    }
    const IdEntry old = image[slot];
    return old.id != entry.id || old.count != entry.count || old.last_seen != entry.last_seen;
  }

  SHOAL_HOST_DEVICE void operator()(Index run, Lanes lanes) const {
    std::uint32_t found = 0;
    const Index end = smaller((run + 1) * kRun, slots);
    for (Index slot = run * kRun + lanes.lane; slot < end; slot += Lanes::kCount) {
      const IdEntry entry = live[slot];
      const bool is_wanted = entry.count != IdEntry::kFree && has_changed(slot, entry);
      places[slot] = is_wanted ? MapImage::kInTable : kNone;
      image[slot] = entry;
      found += is_wanted ? 1 : 0;
    }
    tally(wanted, found);
  }
};

// In memory that is kept, since releasing any would make every recording stale.
template <class T>
T* zeroed_scratch(Device& device, Index count) {
  void* scratch = device.workspace(count * Index{sizeof(T)});
  device.fill(scratch, 0, count * Index{sizeof(T)});
  return static_cast<T*>(scratch);
}

std::vector<Id> find_removed(Device& device, const IdMap& map, const IdEntry* before, Index slots) {
  auto* counter = zeroed_scratch<std::int32_t>(device, 1);
  for_each(device, slots, FindRemoved{map.view(), before, counter, nullptr});
  const Index count = download(device, counter, 1).front();
  if (count == 0) {
    return {};
  }
  Id* scratch = zeroed_scratch<Id>(device, 1 + count);
  for_each(device, slots,
           FindRemoved{map.view(), before, reinterpret_cast<std::int32_t*>(scratch), scratch + 1});
  std::vector<Id> ids = download(device, scratch + 1, count);
  std::sort(ids.begin(), ids.end());
  return ids;
}

}  // namespace

void MapImage::make_room(const IdMap& map, bool tracks_rows) {
  if (has_room(map)) {
    return;
  }
  Array<IdEntry> entries(device_, map.capacity());
  Array<std::int32_t> places(device_, map.capacity());
  Array<std::uint8_t> touched(device_, tracks_rows ? map.capacity() : 0);
  device_.copy(entries.data(), entries_.data(), slots_ * Index{sizeof(IdEntry)});
  device_.copy(touched.data(), touched_.data(), tracks_rows ? slots_ : 0);
  device_.synchronize();
  entries_ = std::move(entries);
  places_ = std::move(places);
  touched_ = std::move(touched);
}

void MapImage::forget() {
  entries_ = Array<IdEntry>(device_);
  places_ = Array<std::int32_t>(device_);
  touched_ = Array<std::uint8_t>(device_);
  slots_ = 0;
}

MapImage::Taken MapImage::take(const IdMap& map, bool changes_only) {
  Taken taken;
  if (changes_only) {
    taken.removed = find_removed(device_, map, entries_.data(), slots_);
  }
  auto* wanted = zeroed_scratch<std::int64_t>(device_, 1);
  for_rows(device_, ceil_div(map.capacity(), kRun),
           Take{map.view().entries, map.capacity(), changes_only ? slots_ : 0, entries_.data(),
                places_.data(), touched_.data(), wanted});
  touched_.fill_bytes(0);
  slots_ = map.capacity();
  taken.wanted = download(device_, wanted, 1).front();
  return taken;
}

}  // namespace shoal
