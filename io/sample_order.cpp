#include "shoal/io/sample_order.h"

#include <numeric>

namespace shoal {

std::span<const Index> SampleOrder::next_batch() {
  const Index epoch = cursor_.position().epoch;
  if (arranged_epoch_ != epoch) {
    order_.resize(cursor_.samples());
    std::iota(order_.begin(), order_.end(), 0);
    if (shuffle_) {
      shuffle_in_place(std::span(order_), key_.with(epoch));
    }
    arranged_epoch_ = epoch;
  }
  const Extent places = cursor_.advance();
  return std::span(order_).subspan(places.begin, places.size());
}

}  // namespace shoal
