// Several loops of one kind, to be run as one: a model with many tables pays for one launch, not one a table.
#pragma once

#include <algorithm>
#include <vector>

#include "shoal/framework/parallel.h"

namespace shoal {

template <class Functor>
class Parts {
 public:
  struct Part {
    Index count;
    Functor functor;
  };

  void add(Index count, const Functor& functor) {
    if (count > 0) {
      parts_.push_back({count, functor});
    }
  }

  const std::vector<Part>& all() const { return parts_; }

 private:
  std::vector<Part> parts_;
};

// body(functor, begin, end) on the CPU's threads, for ranges of `grain` that cover every part.
template <class Functor, class Body>
void parallel_ranges(const Device& device, const Parts<Functor>& parts, Index grain, const Body& body) {
  std::vector<Index> first_range{0};
  for (const auto& part : parts.all()) {
    first_range.push_back(first_range.back() + ceil_div(part.count, grain));
  }
  parallel_ranges(device, first_range.back(), 1, [&, grain](Index range, Index /*end*/) {
    const auto number =
        std::upper_bound(first_range.begin(), first_range.end(), range) - first_range.begin() - 1;
    const auto part = parts.all()[number];  // A copy cannot alias what the loop writes.
    const Index begin = (range - first_range[number]) * grain;
    body(part.functor, begin, std::min(begin + grain, part.count));
  });
}

}  // namespace shoal
