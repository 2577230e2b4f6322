// For products of matrices that are cut into square tiles.
#pragma once

#include "shoal/framework/tiles_cuda.h"

namespace shoal::tiles {

constexpr int kSide = 64;
using Square = Tile<kSide>;

// The columns of one tile, as far as `x` reaches.
__device__ inline Tensor band(const Tensor& x, int first) {
  return x.columns(first, min(kSide, static_cast<int>(x.cols) - first));
}

}  // namespace shoal::tiles
