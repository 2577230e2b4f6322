#pragma once

#include <array>

#include "shoal/layers/sequence/weighting.h"

namespace shoal {

// `BiasedSilu::bucket_of` without the logarithm, and equal to it. The top bits of a float cut the gaps
// into bins narrower than a bucket, so each bin holds at most one edge.
class TimeBuckets {
 public:
  static const TimeBuckets& get();

  int operator()(float gap) const {
    const Bin& bin = bins_[(bit_cast<std::uint32_t>(gap) - kBitsOfOne) >> kDroppedBits];
    return bin.bucket + (gap >= bin.edge ? 1 : 0);
  }

 private:
  static constexpr std::uint32_t kBitsOfOne = 0x3f800000;
  static constexpr std::uint32_t kDroppedBits = 21;  // Leaves four bins to each power of two.

  struct Bin {
    int bucket;
    float edge;  // The first gap of the next bucket.
  };

  TimeBuckets();

  std::array<Bin, 4 * 64 + 1> bins_{};  // Gaps go up to 2^64.
};

}  // namespace shoal
