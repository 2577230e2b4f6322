// From the keys of a table's rows to the places at which they are stored.
#pragma once

#include "shoal/framework/array.h"

namespace shoal {

constexpr Index kNoRow = -1;

// Integers of 32 or 64 bits.
struct IndexList {
  const void* data = nullptr;
  bool is_wide = false;

  static IndexList of(const std::int32_t* narrow) { return {narrow, false}; }
  static IndexList of(const std::int64_t* wide) { return {wide, true}; }

  SHOAL_HOST_DEVICE Index operator[](Index i) const {
    return is_wide ? static_cast<const std::int64_t*>(data)[i] : static_cast<const std::int32_t*>(data)[i];
  }

  SHOAL_HOST_DEVICE IndexList from(Index first) const {
    return {static_cast<const std::byte*>(data) + first * (is_wide ? 8 : 4), is_wide};
  }
};

// The finalisers of MurmurHash3.
SHOAL_HOST_DEVICE std::uint32_t murmur32(std::uint32_t x) {
  x = (x ^ (x >> 16U)) * 0x85ebca6bU;
  x = (x ^ (x >> 13U)) * 0xc2b2ae35U;
  return x ^ (x >> 16U);
}

SHOAL_HOST_DEVICE std::uint64_t murmur64(std::uint64_t x) {
  x = (x ^ (x >> 33U)) * 0xff51afd7ed558ccdULL;
  x = (x ^ (x >> 33U)) * 0xc4ceb9fe1a85ec53ULL;
  return x ^ (x >> 33U);
}

class Remap {
 public:
  enum class Kind : std::uint8_t { none, array, hash };

  struct View {
    IndexList entries;  // Of a hash map: pairs of a key and a row. A pair without a row is empty.
    Index size = 0;     // Entries, or pairs.
    Kind kind = Kind::none;

    SHOAL_HOST_DEVICE Index first_slot(Id key) const {
      if (entries.is_wide) {
        return static_cast<Index>(murmur64(key) % static_cast<std::uint64_t>(size));
      }
      return murmur32(static_cast<std::uint32_t>(key)) % static_cast<std::uint32_t>(size);
    }

    // Its own, or else the empty one that it would take.
    SHOAL_HOST_DEVICE Index slot_of(Id key) const {
      Index slot = first_slot(key);
      while (entries[2 * slot + 1] != kNoRow && entries[2 * slot] != key) {
        slot = slot + 1 < size ? slot + 1 : 0;
      }
      return slot;
    }

    // kNoRow for any key that it lacks.
    SHOAL_HOST_DEVICE Index operator()(Id key) const {
      if (kind == Kind::hash) {
        return entries[2 * slot_of(key) + 1];
      }
      return key >= 0 && key < size ? entries[key] : kNoRow;
    }
  };

  explicit Remap(Device& device) : words_(device) {}

  // Key i has the row `row_of_key[i]`, which may be kNoRow. `is_wide` asks for 64 bits where 32 would do.
  static Remap of_pruned(Device& device, std::span<const Index> row_of_key, Kind kind, bool is_wide = false);
  // Row i has the key `ids[i]`. It is an array if that is the smaller. Refuses an id that comes twice.
  static Remap of_ids(Device& device, std::span<const Id> ids);

  const View& view() const { return view_; }

 private:
  template <class Word, class Pairs>
  void fill(Kind kind, Index size, const Pairs& each_pair);

  Array<std::byte> words_;
  View view_;
};

}  // namespace shoal
