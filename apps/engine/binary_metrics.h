#pragma once

#include <span>

#include "shoal/comm/communicator.h"
#include "shoal/engine/metrics.h"

namespace shoal {

// Log loss and AUC of a stream of logits, in bounded memory.
//
// Labels are counted for each distinct logit. While there are too many of those, every logit loses its last
// bit, so the bins are narrowest when the logits crowd. How many bits go depends on the set of logits alone,
// not on their order or their ranks. With `kMostBins` it is at most 12.
class BinaryMetrics {
 public:
  static constexpr Index kMostBins = Index{1} << 20;

  explicit BinaryMetrics(Index most_bins = kMostBins) : most_bins_(most_bins) {}

  // Labels are 0 or 1.
  void add(std::span<const float> logits, std::span<const float> labels);

  // Collective. `log_loss`, and `auc`, which is NaN unless both labels occur and every logit is a number.
  Metrics finish(Communicator& ranks) &&;

 private:
  struct Bin {
    Index key = 0;  // Rises with the logit.
    Index negatives = 0;
    Index positives = 0;
  };

  void merge_equal_keys();
  void compact();
  double area_under_curve() const;

  Index most_bins_;
  std::vector<Bin> bins_;
  Index lost_bits_ = 0;
  double loss_ = 0;
};

}  // namespace shoal
