#include "shoal/optim/clipping.h"

#include "shoal/framework/reduce.h"

namespace shoal {

ClipFactor Clipper::measure(std::span<const Tensor> dense, std::span<const RowGradients> rows,
                            Communicator& owners) {
  if (!active()) {
    return {};
  }
  squared_norm_.fill_bytes(0);
  for (const RowGradients& table : rows) {
    add_sum_of_squares(device_, table.gradients, table.live_rows, squared_norm_.data());
  }
  for (const Tensor& range : dense) {
    add_sum_of_squares(device_, range, nullptr, squared_norm_.data());
  }
  owners.all_reduce(squared_norm_.data(), 1, DType::f64, Reduction::sum);
  return {squared_norm_.data(), static_cast<float>(limit_)};
}

}  // namespace shoal
