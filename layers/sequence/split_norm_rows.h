// What kernels see of a `SplitNorm`. Include from .cu files only.
#pragma once

#include "shoal/layers/dense/row_norms.h"
#include "shoal/layers/sequence/split_norm.h"

namespace shoal {

struct SplitNormRows : SplitNorm::Rows {
  SHOAL_HOST_DEVICE Moments moments(Index r) const { return {whole(r, 0), whole(r, 1)}; }
  SHOAL_HOST_DEVICE NormSlope slope(Index r) const { return {whole(r, 2), whole(r, 3), whole(r, 1)}; }

  // With its means over this rank's columns.
  SHOAL_HOST_DEVICE void offer(Index r, const NormSlope& own, PackLanes lanes) const {
    if (lanes.leader()) {
      mine.set(r, 0, own.mean_g);
      mine.set(r, 1, own.mean_gn);
    }
  }
};

}  // namespace shoal
