#pragma once

#include <span>
#include <vector>

#include "shoal/framework/base.h"

namespace shoal {

// A buffer that is in use from moment `first` to moment `last`, both included.
struct BufferNeed {
  Index bytes = 0;
  int first = 0;
  int last = 0;
};

struct BufferPlan {
  std::vector<Index> offsets;
  Index total_bytes = 0;
};

// Places buffers in one arena, on 256 bytes, so that those in use at the same moment do not overlap.
BufferPlan plan_buffers(std::span<const BufferNeed> needs);

}  // namespace shoal
