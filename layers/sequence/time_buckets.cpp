#include "shoal/layers/sequence/time_buckets.h"

namespace shoal {

const TimeBuckets& TimeBuckets::get() {
  static const TimeBuckets table;
  return table;
}

TimeBuckets::TimeBuckets() {
  const auto bucket_at = [](std::uint32_t bits) {
    return BiasedSilu::bucket_of(bit_cast<float>(bits));
  };
  for (std::uint32_t bin = 0; bin < bins_.size(); ++bin) {
    std::uint32_t inside = kBitsOfOne + (bin << kDroppedBits);
    std::uint32_t beyond = inside + (1U << kDroppedBits);
    const int bucket = bucket_at(inside);
    while (beyond - inside > 1) {
      const std::uint32_t middle = inside + (beyond - inside) / 2;
      (bucket_at(middle) == bucket ? inside : beyond) = middle;
    }
    bins_[bin] = {bucket, bit_cast<float>(beyond)};
  }
}

}  // namespace shoal
