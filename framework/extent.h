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

// Empty if they have none.
constexpr Extent overlap(Extent a, Extent b) {
  const Index begin = a.begin > b.begin ? a.begin : b.begin;
  const Index end = a.end < b.end ? a.end : b.end;
  return {begin, end > begin ? end : begin};
}

}  // namespace shoal
