#pragma once

#include "shoal/framework/base.h"

namespace shoal {

// The indices [begin, end).
struct Extent {
  Index begin = 0;
  Index end = 0;

  constexpr Index size() const { return end - begin; }
  bool operator==(const Extent&) const = default;
};

}  // namespace shoal
