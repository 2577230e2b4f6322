#pragma once

#include <span>
#include <vector>

#include "shoal/framework/base.h"

namespace shoal {

struct SizedValue {
  Index elements = 0;
  DType type = DType::f32;
};

// Forms gradient buckets: lists of indices into `values`, each of one element type, ordered by first index.
// A type's k-th bucket closes once it holds at least `limits[k]` bytes, and the last limit repeats. So a
// limit is a threshold, not a cap, and a value is never divided.
std::vector<std::vector<Index>> group_by_size(std::span<const SizedValue> values,
                                              std::span<const Index> limits);

}  // namespace shoal
