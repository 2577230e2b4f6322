// The arithmetic of normalising one row, for kernels that fuse it with other work.
#pragma once

#include "shoal/framework/launch.h"

namespace shoal {

// norm(z) = (z - mean) * inverse_deviation
struct Moments {
  float mean;
  float inverse_deviation;

  SHOAL_HOST_DEVICE static Moments of(const Tensor& x, Index r, float epsilon, Lanes lanes) {
    const auto width = static_cast<float>(x.cols);
    const float mean = lanes.sum(x.cols, [&](Index c) { return x(r, c); }) / width;
    const float variance = lanes.sum(x.cols, [&](Index c) { return (x(r, c) - mean) * (x(r, c) - mean); }) / width;
    return {mean, 1.0F / sqrtf(variance + epsilon)};
  }

  SHOAL_HOST_DEVICE float normalize(float value) const { return (value - mean) * inverse_deviation; }
};

// The backward of norm, given g = d norm(z) and n = norm(z) as functions of the column.
struct NormSlope {
  float mean_g;
  float mean_gn;
  float inverse_deviation;

  template <class G, class N>
  SHOAL_HOST_DEVICE static NormSlope of(Index width, const G& g, const N& n, float inverse_deviation, Lanes lanes) {
    const auto count = static_cast<float>(width);
    return {lanes.sum(width, g) / count, lanes.sum(width, [&](Index c) { return g(c) * n(c); }) / count,
            inverse_deviation};
  }

  SHOAL_HOST_DEVICE float operator()(float g, float n) const { return inverse_deviation * (g - mean_g - n * mean_gn); }
};

constexpr float kShortestLength = 1e-6F;

// unit(z) = z * inverse_length
SHOAL_HOST_DEVICE float inverse_length(const Tensor& x, Index r, Lanes lanes) {
  const float length = sqrtf(lanes.sum(x.cols, [&](Index c) { return x(r, c) * x(r, c); }));
  return 1.0F / larger(length, kShortestLength);
}

// The backward of unit for one row.
SHOAL_HOST_DEVICE void unit_backward(const Tensor& x, const Tensor& dy, const GradTensor& dx, Index r, Lanes lanes) {
  const float scale = inverse_length(x, r, lanes);
  // A row that was too short was only scaled by a constant.
  const float along = scale < 1.0F / kShortestLength
                          ? scale * scale * lanes.sum(x.cols, [&](Index c) { return x(r, c) * dy(r, c); })
                          : 0.0F;
  lanes.each(x.cols, [&](Index c) { dx.put(r, c, scale * (dy(r, c) - along * x(r, c))); });
}

}  // namespace shoal
