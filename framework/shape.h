#pragma once

#include <functional>
#include <numeric>
#include <span>

#include "shoal/framework/base.h"

namespace shoal {

inline Index element_count(std::span<const Index> shape) {
  return std::accumulate(shape.begin(), shape.end(), Index{1}, std::multiplies<>());
}

}  // namespace shoal
