// The arithmetic of normalising one row, for kernels that fuse it with other work.
#pragma once

#include "shoal/framework/launch_packs.h"

namespace shoal {

struct Spread {
  float mean;
  float variance;

  SHOAL_HOST_DEVICE static Spread of(const Tensor& x, Index r, PackLanes lanes) {
    const float share = 1.0F / static_cast<float>(x.cols);
    const float mean = share * lanes.sum(x.cols, [&](Index c) { return load(x, r, c); });
    const float variance = share * lanes.sum(x.cols, [&](Index c) {
      const Pack deviation = load(x, r, c) - mean;
      return deviation * deviation;
    });
    return {mean, variance};
  }
};

// norm(z) = (z - mean) * inverse_deviation
struct Moments {
  float mean;
  float inverse_deviation;

  SHOAL_HOST_DEVICE static Moments of(const Tensor& x, Index r, float epsilon, PackLanes lanes) {
    const Spread spread = Spread::of(x, r, lanes);
    return {spread.mean, 1.0F / sqrtf(spread.variance + epsilon)};
  }

  SHOAL_HOST_DEVICE Pack normalize(const Pack& values) const { return (values - mean) * inverse_deviation; }
};

// The backward of norm, given g = d norm(z) and n = norm(z) as functions of the column.
struct NormSlope {
  float mean_g;
  float mean_gn;
  float inverse_deviation;

  template <class G, class N>
  SHOAL_HOST_DEVICE static NormSlope of(Index width, const G& g, const N& n, float inverse_deviation,
                                        PackLanes lanes) {
    const float share = 1.0F / static_cast<float>(width);
    return {share * lanes.sum(width, g), share * lanes.sum(width, [&](Index c) { return g(c) * n(c); }),
            inverse_deviation};
  }

  SHOAL_HOST_DEVICE Pack operator()(const Pack& g, const Pack& n) const {
    return inverse_deviation * (g - mean_g - n * mean_gn);
  }
};

SHOAL_HOST_DEVICE float dot_rows(const Tensor& a, Index i, const Tensor& b, Index j, PackLanes lanes) {
  return lanes.sum(a.cols, [&](Index c) { return load(a, i, c) * load(b, j, c); });
}

constexpr float kShortestLength = 1e-6F;

// unit(z) = z * inverse_length
SHOAL_HOST_DEVICE float inverse_length(const Tensor& x, Index r, PackLanes lanes) {
  return 1.0F / larger(sqrtf(dot_rows(x, r, x, r, lanes)), kShortestLength);
}

// The backward of unit for one row.
SHOAL_HOST_DEVICE void unit_backward(const Tensor& x, const Tensor& dy, const GradTensor& dx, Index r,
                                     PackLanes lanes) {
  const float overlap = dot_rows(x, r, dy, r, lanes);
  const float scale = inverse_length(x, r, lanes);
  // A row that was too short was only scaled by a constant.
  const float along = scale < 1.0F / kShortestLength ? scale * scale * overlap : 0.0F;
  lanes.each(x.cols, [&](Index c) { store(dx, r, c, scale * (load(dy, r, c) - along * load(x, r, c))); });
}

}  // namespace shoal
