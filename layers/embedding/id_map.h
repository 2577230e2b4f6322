// A hash map on the device that gives each id a slot, and keeps its count and when it was last seen.
#pragma once

#include "shoal/framework/atomic.h"
#include "shoal/framework/random.h"
#include "shoal/framework/segments.h"

namespace shoal {

// Ids on the device, no two alike.
struct DistinctIds {
  const Id* ids = nullptr;
  Index capacity = 0;
  const std::int32_t* live = nullptr;         // How many there are, on the device; null means `capacity`.
  const std::int32_t* occurrences = nullptr;  // 0 for an id that is only read.
  const std::int32_t* first_positions =
      nullptr;  // In the list that they came from; null if that is this one.

  SHOAL_HOST_DEVICE Index count() const { return live == nullptr ? capacity : *live; }
  SHOAL_HOST_DEVICE bool has(Index i) const { return i < count(); }
};

SHOAL_HOST_DEVICE std::int32_t first_position_of(const std::int32_t* first_positions, Index number) {
  return first_positions != nullptr ? first_positions[number] : static_cast<std::int32_t>(number);
}

struct IdEntry {
  static constexpr std::int64_t kFree = -1;

  Id id;
  std::int64_t count;  // A slot that holds no id has id 0 and kFree.
  std::int64_t last_seen;
};

// Far apart, since a GPU's additions to one cache line take turns.
struct IdMapSizes {
  alignas(128) std::int32_t ids;
  alignas(128) std::int32_t tombstones;
};

// Cells that one read of memory brings.
struct alignas(64) IdBucket {
  static constexpr int kCells = 8;

  std::uint64_t cells[kCells];

  // Other threads may be changing it.
  SHOAL_HOST_DEVICE IdBucket snapshot() const {
    IdBucket copy;
#ifdef __CUDA_ARCH__
#pragma unroll
    for (int i = 0; i < kCells; i += 2) {
      const ulonglong2 pair = __ldcg(reinterpret_cast<const ulonglong2*>(cells + i));
      copy.cells[i] = pair.x;
      copy.cells[i + 1] = pair.y;
    }
#else
    for (int i = 0; i < kCells; ++i) {
      copy.cells[i] = atomic_load(cells + i);
    }
#endif
    return copy;
  }

  // Whether a cell passes the test; if so, `place` and `cell` are those of the first from `place` on.
  template <class Test>
  SHOAL_HOST_DEVICE bool next(int& place, std::uint64_t& cell, const Test& test) const {
    int first = kCells;
    for (int i = kCells - 1; i >= 0; --i) {
      const bool passes = i >= place && test(cells[i]);
      first = passes ? i : first;
      cell = passes ? cells[i] : cell;
    }
    place = first;
    return first < kCells;
  }

  SHOAL_HOST_DEVICE bool has(std::uint64_t wanted) const {
    bool found = false;
    for (const std::uint64_t cell : cells) {
      found |= cell == wanted;
    }
    return found;
  }
};

// What kernels see. A cell of the index holds a slot number and half of the id's hash, and the id itself lies
// in the slot, so no id is reserved. An id whose bucket is full goes to another, chosen by hashing again: a
// kernel is as slow as its longest probe, and neighbouring buckets would fill up in long runs.
//
// One kernel may find and add, or else erase. No two of its calls add or erase the same id. Adding needs no
// fence: who sees a new cell before its entry reads the id 0 of a free slot, and only that id's own cell has
// its tag.
struct IdMapView {
  static constexpr std::uint64_t kEmpty = 0;
  static constexpr std::uint64_t kTombstone = std::uint64_t{1} << 32U;

  IdBucket* buckets = nullptr;
  Index bucket_count = 0;
  IdEntry* entries = nullptr;
  std::int32_t* free_slots = nullptr;  // A stack that grows downwards, whose top is at `sizes->ids`.
  IdMapSizes* sizes = nullptr;

  SHOAL_HOST_DEVICE bool holds(Index slot) const { return entries[slot].count != IdEntry::kFree; }

  SHOAL_HOST_DEVICE std::int32_t find(Id id) const {
    const std::uint64_t hash = hash_of(id);
    std::uint64_t probe = hash;
    const Company company;
    // Tags rarely match by chance, so all find a match first, and then read their entries at one time.
    std::int32_t found = kNone;
    int place = 0;
    for (bool unsure = true; company.any(unsure);) {
      std::uint64_t cell = kEmpty;
      const bool matches = seek(company, unsure, probe, place, cell, HasTag{hash}, true);
      unsure = matches && cached_load(&entries[slot_in(cell)].id) != id;
      found = matches && !unsure ? slot_in(cell) : found;
      ++place;
    }
    return found;
  }

  // For an id that is absent. Returns its slot.
  SHOAL_HOST_DEVICE std::int32_t add(const IdEntry& entry) const {
    const std::int32_t slot = free_slots[take_ticket(&sizes->ids)];
    entries[slot] = entry;
    enter(entry.id, slot);
    return slot;
  }

  // Puts the id that lies in `slot` into the index.
  SHOAL_HOST_DEVICE void enter(Id id, std::int32_t slot) const {
    const std::uint64_t hash = hash_of(id);
    std::uint64_t probe = hash;
    std::uint64_t cell = kEmpty;
    const Company company;
    for (bool homeless = true; company.any(homeless);) {
      int place = 0;
      homeless = seek(company, homeless, probe, place, cell, HasSlot{kNone}, false) &&
                 atomic_exchange_if(bucket_at(probe).cells + place, cell, cell_of(hash, slot)) != cell;
    }
    if (cell == kTombstone) {
      count_in(&sizes->tombstones, -1);
    }
  }

  SHOAL_HOST_DEVICE void erase(std::int32_t slot) const {
    std::uint64_t probe = hash_of(entries[slot].id);
    std::uint64_t cell = kEmpty;
    int place = 0;
    seek(Company(), true, probe, place, cell, HasSlot{slot}, false);
    // Only a bucket that was once full has sent ids elsewhere.
    const bool was_full = !bucket_at(probe).snapshot().has(kEmpty);
    atomic_store(bucket_at(probe).cells + place, was_full ? kTombstone : kEmpty);
    entries[slot] = {0, IdEntry::kFree};
    free_slots[take_ticket(&sizes->ids, -1) - 1] = slot;
    if (was_full) {
      count_in(&sizes->tombstones);
    }
  }

  // On a CPU, starts the two reads of a later `find`: call it for a far id and a near one.
  void prefetch(Id far, Id near) const {
    __builtin_prefetch(&bucket_at(hash_of(far)));
    std::uint64_t cell = 0;
    if (int place = 0; bucket_at(hash_of(near)).snapshot().next(place, cell, HasTag{hash_of(near)})) {
      __builtin_prefetch(entries + slot_in(cell));
    }
  }

  SHOAL_HOST_DEVICE static std::uint64_t hash_of(Id id) { return mix64(static_cast<std::uint64_t>(id)); }
  SHOAL_HOST_DEVICE IdBucket& bucket_at(std::uint64_t probe) const {
    return buckets[scale_to(probe, bucket_count)];
  }

 private:
  struct HasTag {
    std::uint64_t hash;

    SHOAL_HOST_DEVICE bool operator()(std::uint64_t cell) const {
      return cell >> 32U == tag_of(hash) && slot_in(cell) != kNone;
    }
  };

  struct HasSlot {
    std::int32_t slot;

    SHOAL_HOST_DEVICE bool operator()(std::uint64_t cell) const { return slot_in(cell) == slot; }
  };

  // Moves `probe` and `place` on to the next cell that passes, if this thread `seeks` and there is one.
  template <class Test>
  SHOAL_HOST_DEVICE bool seek(const Company& company, bool seeks, std::uint64_t& probe, int& place,
                              std::uint64_t& cell, const Test& test, bool ends_at_gap) const {
    bool found = false;
    while (company.any(seeks)) {
      if (seeks) {
        const IdBucket bucket = bucket_at(probe).snapshot();
        found = bucket.next(place, cell, test);
        seeks = !found && !(ends_at_gap && bucket.has(kEmpty));
        probe = seeks ? after(probe) : probe;
        place = seeks ? 0 : place;
      }
    }
    return found;
  }

  // A linear congruential step, whose period is all of 2^64, so that a probe reaches every bucket.
  SHOAL_HOST_DEVICE static std::uint64_t after(std::uint64_t probe) {
    return probe * 0xd1342543de82ef95ULL + 1;
  }

  // Id 0 alone has the hash 0.
  SHOAL_HOST_DEVICE static std::uint32_t tag_of(std::uint64_t hash) {
    return hash == 0 ? 0 : larger(static_cast<std::uint32_t>(hash), 1U);
  }

  SHOAL_HOST_DEVICE static std::uint64_t cell_of(std::uint64_t hash, std::int32_t slot) {
    return std::uint64_t{tag_of(hash)} << 32U | (static_cast<std::uint64_t>(slot) + 1);
  }

  SHOAL_HOST_DEVICE static std::int32_t slot_in(std::uint64_t cell) {
    return static_cast<std::int32_t>(static_cast<std::uint32_t>(cell)) - 1;
  }
};

// The map's memory. The host knows only bounds of what the device has added, until it `learn`s better.
class IdMap {
 public:
  // At most: an entry, a place on the stack, and two cells.
  static constexpr Index kBytesPerId = sizeof(IdEntry) + sizeof(std::int32_t) + 2 * sizeof(std::uint64_t);

  // `sizes` is on the device, and starts as zeros.
  IdMap(Device& device, Index most_ids, IdMapSizes* sizes);

  IdMapView view() const;
  Index capacity() const { return capacity_; }  // Every slot is below it.
  Index size_bound() const { return size_bound_; }
  Index most_ids() const { return most_ids_; }

  // Whether `make_room` might have work to do, so that it should know the true sizes first.
  bool may_lack_room(Index count) const;
  void learn(const IdMapSizes& sizes);
  // Waits for the device, and learns.
  Index size();

  // The capacity that `make_room` will leave.
  Index capacity_for(Index count) const;
  // Before a kernel that may add this many ids. Slots keep their numbers.
  void make_room(Index count);

  // Erases the ids that were last seen before `oldest`, and adds their number to `*erased` if that is given.
  void erase_idle(std::int64_t oldest, std::int64_t* erased);
  void stamp_all(std::int64_t last_seen);

  // The next `count` slots that hold an id, from `cursor`, which moves past them. Waits for the device.
  struct Listing {
    std::vector<std::int32_t> slots;
    std::vector<IdEntry> entries;
  };
  Listing list(Index& cursor, Index count) const;

 private:
  bool is_crowded(Index count) const;
  void rebuild_index(Index cells);

  Device& device_;
  Index most_ids_;
  IdMapSizes* sizes_;
  std::unique_ptr<Reservation> cells_, entries_, free_slots_;
  Index cell_count_ = 0;
  Index capacity_ = 0;
  Index size_bound_ = 0;
  Index used_cells_bound_ = 0;
};

}  // namespace shoal
