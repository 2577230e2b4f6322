#include "shoal/io/sample_order.h"

#include <algorithm>
#include <numeric>

namespace shoal {

void SampleOrder::arrange_epoch() {
  order_.resize(samples_);
  std::iota(order_.begin(), order_.end(), 0);
  const RandomKey key = key_.with(position_.epoch);
  for (Index i = samples_ - 1; shuffle_ && i > 0; --i) {
    std::swap(order_[i], order_[key.below(i, i + 1)]);
  }
  arranged_epoch_ = position_.epoch;
}

std::span<const Index> SampleOrder::next_batch() {
  if (arranged_epoch_ != position_.epoch) {
    arrange_epoch();
  }
  const Index count = std::min(batch_size_, samples_ - position_.sample);
  const std::span<const Index> batch = std::span(order_).subspan(position_.sample, count);
  position_.sample += count;
  if (position_.sample == samples_) {
    position_ = {position_.epoch + 1, 0};
  }
  return batch;
}

Index SampleOrder::batches_until(Index epochs) const {
  if (position_.epoch >= epochs) {
    return 0;
  }
  return ceil_div(samples_ - position_.sample, batch_size_) +
         (epochs - position_.epoch - 1) * ceil_div(samples_, batch_size_);
}

}  // namespace shoal
