#pragma once

#include "shoal/framework/batch.h"
#include "shoal/framework/device.h"

namespace shoal {

// One slice of a batch as a batch by itself, in the same memory. Its bags keep their entries' numbers. Queues
// work that fills `offsets`, which needs room for one more than the slice's samples.
Batch cut_micro_batch(Device& device, const Batch& whole, const BatchSchema& schema, const BatchSlice& slice,
                      std::int32_t* offsets);

}  // namespace shoal
