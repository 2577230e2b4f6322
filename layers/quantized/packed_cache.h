#pragma once

#include "shoal/layers/quantized/bag_lookup.h"

namespace shoal {

// Keeps rows of tables that live on the host in the device's memory. It never changes a result.
class PackedCache {
 public:
  enum class Policy : std::uint8_t { lru, lfu };

  struct Settings {
    Index rows = 0;  // 0: a fifth of the tables', or what fits in half of the device's free memory.
    Policy policy = Policy::lru;
    std::int32_t ways = 32;
  };

  // Of all prefetches so far.
  struct Counts {
    Index calls;
    Index indices;
    Index distinct;
    Index misses;    // Distinct ones.
    Index uncached;  // Misses that found no line.
  };

  // The tables read from it for as long as they live.
  PackedCache(Device& device, std::span<PackedTable* const> tables, const Settings& settings);

  // Brings in the rows that these lookups will read, at no more than so many positions in all.
  void prefetch(std::span<const BagLookup> lookups, Index positions);
  // For rows that have changed.
  void forget(const PackedTable& table, Extent rows);

  Counts counts() const { return counts_.to_host().front(); }

  struct Miss;

 private:
  Device& device_;
  Policy policy_;
  CacheView view_;
  Index clock_ = 0;
  // By line, by key and by set.
  Array<std::byte> lines_;
  Array<Index> keys_, stamps_;
  Array<std::int32_t> seen_at_, occurrences_;
  Array<std::int32_t> last_misses_;
  Array<std::byte> misses_;
  Array<std::int32_t> miss_count_;
  Array<Counts> counts_;
};

}  // namespace shoal
