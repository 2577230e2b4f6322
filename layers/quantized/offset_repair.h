#pragma once

#include "shoal/layers/quantized/packed_table.h"

namespace shoal {

// Makes the offsets of a call sound: they never fall, lie within its indices, and end with them.
class OffsetRepair {
 public:
  explicit OffsetRepair(Device& device) : device_(device), repaired_(device), is_unsound_(device, 1) {
    is_unsound_.fill_bytes(0);
  }

  // Of `bags` + 1 offsets, which stay as they are. The result is valid until the next call. Any `violations`
  // start anew.
  IndexList repair(IndexList offsets, Index bags, Index positions, Violations* violations);

 private:
  Device& device_;
  Array<Index> repaired_;
  Array<std::int32_t> is_unsound_;  // 0 between calls.
};

// Zeroes the rows of the positions that are in no bag.
void clear_loose_rows(Device& device, IndexList offsets, Index bags, Index positions, std::byte* out,
                      Index pitch);

}  // namespace shoal
