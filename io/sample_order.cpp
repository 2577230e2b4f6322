#include "shoal/io/sample_order.h"

#include <numeric>

namespace shoal {

std::span<const Index> SampleOrder::next_batch() {
  const Index epoch = cursor_.position().epoch;
  const Extent places = cursor_.advance();
  if (!shuffle_) {
    order_.resize(places.size());
    std::iota(order_.begin(), order_.end(), places.begin);
    return order_;
  }
  if (arranged_epoch_ != epoch) {
    order_.resize(cursor_.samples());
    std::iota(order_.begin(), order_.end(), Index{0});
    shuffle_in_place(std::span(order_), key_.with(epoch));
    arranged_epoch_ = epoch;
  }
  return std::span(order_).subspan(places.begin, places.size());
}

}  // namespace shoal
