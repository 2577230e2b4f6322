#include "shoal/io/sample_order.h"

#include <numeric>

namespace shoal {

std::span<const Index> SampleOrder::next_batch() {
  const Index epoch = cursor_.position().epoch;
  if (arranged_epoch_ != epoch) {
    arrange(order_, cursor_.samples(), shuffle_, key_.with(epoch));
    arranged_epoch_ = epoch;
  }
  const Extent places = cursor_.advance();
  return std::span(order_).subspan(places.begin, places.size());
}

void arrange(std::vector<Index>& order, Index count, bool shuffle, RandomKey key) {
  order.resize(count);
  std::iota(order.begin(), order.end(), 0);
  for (Index i = count - 1; shuffle && i > 0; --i) {
    std::swap(order[i], order[key.below(i, i + 1)]);
  }
}

}  // namespace shoal
