// From a caller's offsets to a batch's.
#pragma once

#include <span>

#include "shoal/framework/batch.h"
#include "shoal/framework/device.h"

namespace shoal {

struct BagOffsets {
  const std::int64_t* given;  // Null puts all ids into the last bag.
  Index ids;
  std::int32_t* narrowed;
  std::int32_t* fault;  // Becomes 1 unless they rise from 0 to `ids`.
};

// Each has `bags` + 1 entries.
void narrow_offsets(Device& device, std::span<const BagOffsets> features, Index bags);

void set_step(Device& device, StepFacts* facts, Index step);

}  // namespace shoal
