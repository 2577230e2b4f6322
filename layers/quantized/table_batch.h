// Looks up bags of many packed tables in one call, as FBGEMM's table-batched inference operator does.
#pragma once

#include <deque>

#include "shoal/layers/quantized/offset_repair.h"
#include "shoal/layers/quantized/packed_cache.h"

namespace shoal {

// What a bad offset or index leads to. The numbers are FBGEMM's.
enum class BoundsMode : std::uint8_t {
  fatal = 0,    // An InputError; the call waits for the device.
  warning = 1,  // It is repaired, and counted for `warnings`.
  ignore = 2,   // It is repaired.
  none = 3,     // Anything.
};

class TableBatch {
 public:
  enum class Placement : std::uint8_t { device, host, cached };

  struct Table {
    RowCoding coding;
    Index rows = 0;
    Placement placement = Placement::device;
  };

  struct Settings {
    std::vector<Table> tables;
    std::vector<Index> feature_tables;  // Empty: a feature for each table.
    Pooling pooling = Pooling::sum;
    OutputType output = OutputType::fp16;
    BoundsMode bounds = BoundsMode::warning;
    Index row_alignment = 0;  // 0: 16 on a GPU, and 1 on a CPU.
    PackedCache::Settings cache;
    bool tuned = true;
  };

  // On the device. Sample b of feature f is bag f × samples + b. The index -1 means no row.
  struct Call {
    IndexList indices;
    Index positions = 0;
    IndexList offsets;
    Index offset_count = 0;
    std::span<const float> weights;  // Optional.
  };

  struct Warnings {
    Index count = 0;
    std::string first;  // For a log.
  };

  TableBatch(Device& device, Settings settings);

  // Whole rows without padding.
  void write_rows(Index table, Index first_row, std::span<const std::byte> packed);
  // `row_of_key` has the stored number of each original row, or kNoRow.
  void prune(Index table, std::span<const Index> row_of_key, Remap::Kind kind);
  PackedTable& table(Index number) { return tables_.at(number); }

  // The output has a row for each sample, with the features side by side, or without pooling for each
  // position.
  Index output_pitch() const { return pitch_; }
  void look_up(const Call& call, void* out);
  // Fills the cache beside the work that follows, for a later `look_up`. The call's arrays must last till
  // then.
  void prefetch(const Call& call);

  // These wait for the device. The first is about the latest call.
  Warnings warnings() const;
  PackedCache::Counts cache_counts();

 private:
  std::vector<BagLookup> plan(const Call& call, OffsetRepair& repair, Violations* violations, void* out);

  Device& device_;
  Settings settings_;
  std::deque<PackedTable> tables_;
  std::unique_ptr<PackedCache> cache_;
  Index pitch_ = 0;
  OffsetRepair repair_, repair_ahead_;
  Array<Violations> violations_;
  Index waiting_prefetches_ = 0;
};

}  // namespace shoal
