#pragma once

#include "shoal/framework/array.h"
#include "shoal/framework/tensor.h"

namespace shoal {

// A key or row number that stands for nothing.
constexpr std::int32_t kNone = -1;

// What position p adds to its key's sum: weights[p] * rows[p / positions_per_row].
struct Terms {
  Tensor rows;
  const float* weights = nullptr;  // Optional.
  std::int32_t positions_per_row = 1;
};

// Positions grouped by a small key, which turns a scatter-add into sums in a fixed order.
class Segments {
 public:
  struct Range {
    std::int32_t begin, end;
  };

  // What kernels read. Key k has positions order[ranges[k].begin .. ranges[k].end), ascending.
  struct View {
    const Range* ranges;
    const std::int32_t* order;
    const std::int32_t* sorted_keys;
    Index positions;
    Index key_bound;
  };

  explicit Segments(Device& device)
      : device_(device), ranges_(device), order_(device), sorted_keys_(device), identity_(device) {}

  // Each key is in [0, key_bound) or kNone. Positions with kNone come last in the order, in no range.
  void group(const std::int32_t* keys, Index count, Index key_bound);

  View view() const {
    return {ranges_.data(), order_.data(), sorted_keys_.data(), order_.size(), ranges_.size()};
  }

  // Row k of the fp32 `out` gets the sum of key k's terms. A key that holds most positions is summed by
  // many threads.
  void sum(const Terms& terms, const GradTensor& out) const;

 private:
  void group_on_cpu(const std::int32_t* keys);

  Device& device_;
  Array<Range> ranges_;
  Array<std::int32_t> order_;
  Array<std::int32_t> sorted_keys_;
  Array<std::int32_t> identity_;
};

namespace detail {
struct SortedKeys {
  Segments::Range* ranges;
  std::int32_t* order;
  std::int32_t* keys;
};

// For few positions and keys, but not none.
bool counting_sort_suits(Index count, Index key_bound);
void counting_sort_cuda(Device& device, const std::int32_t* keys, Index count, Index key_bound,
                        const SortedKeys& out);

void segment_sum_cpu(Device& device, const Segments::View& segments, const Terms& terms,
                     const GradTensor& out);
void segment_sum_cuda(Device& device, const Segments::View& segments, const Terms& terms,
                      const GradTensor& out);
}  // namespace detail

}  // namespace shoal
