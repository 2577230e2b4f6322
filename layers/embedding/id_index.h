// The hash index of a table, as kernels see it.
#pragma once

#include "shoal/framework/atomic.h"
#include "shoal/framework/random.h"
#include "shoal/framework/segments.h"

namespace shoal {

// Open addressing with linear probing. A cell holds a slot number and half of the id's hash, and the id
// itself lies in the slot. So no id is reserved to mean "empty", and a probe rarely leaves the index.
struct IdIndex {
  static constexpr std::uint64_t kEmpty = 0;

  std::uint64_t* cells = nullptr;
  std::uint64_t mask = 0;  // The number of cells, a power of two, less one.
  Id* ids = nullptr;       // By slot.

  // May run beside `insert` of other ids.
  SHOAL_HOST_DEVICE std::int32_t find(Id id) const {
    const std::uint64_t hash = mix64(static_cast<std::uint64_t>(id));
    for (std::uint64_t place = hash;; ++place) {
      const std::uint64_t cell = atomic_load(cells + (place & mask));
      if (cell == kEmpty) {
        return kNone;
      }
      const auto slot = static_cast<std::int32_t>(static_cast<std::uint32_t>(cell) - 1);
      if ((cell ^ hash) >> 32U == 0 && atomic_load(ids + slot) == id) {
        return slot;
      }
    }
  }

  // Enters the id that lies in `slot`, which no other thread is entering.
  SHOAL_HOST_DEVICE void insert(Id id, std::int32_t slot) const {
    const std::uint64_t hash = mix64(static_cast<std::uint64_t>(id));
    const std::uint64_t cell = (hash >> 32U << 32U) | (static_cast<std::uint64_t>(slot) + 1);
    std::uint64_t place = hash;
    while (atomic_exchange_if(cells + (place & mask), kEmpty, cell) != kEmpty) {
      ++place;
    }
  }
};

// The rank that holds an id's row.
SHOAL_HOST_DEVICE int owner_of(Id id, int ranks) {
  const auto remainder = static_cast<int>(id % ranks);
  return remainder < 0 ? remainder + ranks : remainder;
}

}  // namespace shoal
