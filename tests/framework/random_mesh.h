#pragma once

#include <numeric>

#include "shoal/framework/mesh.h"
#include "shoal/framework/random.h"

namespace shoal::testing {

// One to three axes of extent one to three, over ranks that are shuffled and do not start at 0.
inline ProcessMesh random_mesh(RandomKey key) {
  std::vector<Index> shape;
  std::vector<std::string> names;
  Index size = 1;
  for (Index axis = key.below(0, 3); axis >= 0; --axis) {
    shape.push_back(1 + key.with("extent").below(axis, 3));
    names.push_back("axis" + std::to_string(axis));
    size *= shape.back();
  }
  std::vector<int> ranks(size);
  std::iota(ranks.begin(), ranks.end(), 5);
  for (Index i = 1; i < size; ++i) {
    std::swap(ranks[i], ranks[key.with("shuffle").below(i, i + 1)]);
  }
  return {shape, ranks, names};
}

}  // namespace shoal::testing
