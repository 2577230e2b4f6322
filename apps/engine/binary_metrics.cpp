#include "shoal/engine/binary_metrics.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <utility>

namespace shoal {
namespace {

// The bits of a float's magnitude are in the order of its value.
Index key_of(float logit) {
  const Index magnitude = std::bit_cast<std::int32_t>(std::abs(logit));
  return logit < 0 ? -magnitude : magnitude;
}

}  // namespace

void BinaryMetrics::add(std::span<const float> logits, std::span<const float> labels) {
  for (std::size_t row = 0; row < logits.size(); ++row) {
    const bool is_positive = labels[row] > 0;
    const double against = is_positive ? -logits[row] : logits[row];
    loss_ += std::max(against, 0.0) + std::log1p(std::exp(-std::abs(against)));
    bins_.push_back({key_of(logits[row]), is_positive ? 0 : 1, is_positive ? 1 : 0});
    if (count_of(bins_) == 2 * most_bins_) {
      compact();
    }
  }
}

void BinaryMetrics::merge_equal_keys() {
  std::size_t kept = 0;
  for (Bin bin : bins_) {
    bin.key &= -(Index{1} << lost_bits_);
    if (kept > 0 && bins_[kept - 1].key == bin.key) {
      bins_[kept - 1].negatives += bin.negatives;
      bins_[kept - 1].positives += bin.positives;
    } else {
      bins_[kept++] = bin;
    }
  }
  bins_.resize(kept);
}

void BinaryMetrics::compact() {
  std::ranges::sort(bins_, {}, &Bin::key);
  merge_equal_keys();
  while (count_of(bins_) > most_bins_) {
    ++lost_bits_;
    merge_equal_keys();
  }
}

// The share of pairs of a positive and a negative that are in the right order. A tie counts half.
double BinaryMetrics::area_under_curve() const {
  double negatives = 0;
  double positives = 0;
  double pairs = 0;
  for (const Bin& bin : bins_) {
    pairs += static_cast<double>(bin.positives) * (negatives + static_cast<double>(bin.negatives) / 2);
    negatives += static_cast<double>(bin.negatives);
    positives += static_cast<double>(bin.positives);
  }
  const bool is_defined = negatives > 0 && positives > 0 && !std::isnan(loss_);
  return is_defined ? pairs / (negatives * positives) : std::numeric_limits<double>::quiet_NaN();
}

Metrics BinaryMetrics::finish(Communicator& ranks) && {
  compact();
  ranks.all_reduce(&loss_, 1, DType::f64, Reduction::sum);
  ranks.all_reduce(&lost_bits_, 1, DType::i64, Reduction::max);
  // One rank's bins at a time, so that memory does not grow with the ranks either.
  const std::vector<Bin> mine = std::exchange(bins_, {});
  const std::vector<Index> counts = all_gather(ranks, count_of(mine));
  for (int sender = 0; sender < ranks.size(); ++sender) {
    const std::size_t held = bins_.size();
    bins_.resize(held + counts[sender]);
    if (sender == ranks.rank()) {
      std::ranges::copy(mine, bins_.data() + held);
    }
    ranks.broadcast(bins_.data() + held, counts[sender] * Index{sizeof(Bin)}, sender);
    compact();
  }
  Index rows = 0;
  for (const Bin& bin : bins_) {
    rows += bin.negatives + bin.positives;
  }
  return {{"log_loss", loss_ / static_cast<double>(rows)}, {"auc", area_under_curve()}};
}

}  // namespace shoal
