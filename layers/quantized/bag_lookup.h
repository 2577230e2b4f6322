// Looks up and pools packed rows: the arithmetic of all inference tables.
#pragma once

#include "shoal/framework/extent.h"
#include "shoal/layers/quantized/packed_table.h"

namespace shoal {

// The numbers of these two are FBGEMM's.
enum class Pooling : std::uint8_t { sum = 0, mean = 1, none = 2 };
enum class OutputType : std::uint8_t {
  fp32 = 0,
  fp16 = 1,
  packed = 2,  // Each row as it is stored; only without pooling.
  bf16 = 5,
};

SHOAL_HOST_DEVICE constexpr Index size_of(OutputType type) {
  if (type == OutputType::packed) {
    return 1;
  }
  return type == OutputType::fp32 ? 4 : 2;
}

// One feature. Bag b has the positions [offsets[b], offsets[b + 1]), which must not fall. Row b of the output
// pools it or, without pooling, row p is position p. With no offsets, each position is a bag.
struct BagLookup {
  PackedView table;
  IndexList indices;  // With none, a position is its own index.
  IndexList offsets;
  Index bags = 0;
  const float* weights = nullptr;  // Optional; only for pooling.
  Pooling pooling = Pooling::sum;
  OutputType type = OutputType::fp32;
  std::byte* out = nullptr;
  Index pitch = 0;  // In bytes.
  BoundsCheck check;
  // If only the device knows how many rows there are: so many share them evenly.
  Index workers = 0;

  SHOAL_HOST_DEVICE bool pools() const { return offsets.data != nullptr && pooling != Pooling::none; }
  SHOAL_HOST_DEVICE bool shares_rows() const { return offsets.data != nullptr && pooling == Pooling::none; }
  SHOAL_HOST_DEVICE Index tasks() const { return shares_rows() ? workers : bags; }

  SHOAL_HOST_DEVICE Extent all_positions() const {
    return offsets.data != nullptr ? Extent{offsets[0], offsets[bags]} : Extent{0, bags};
  }

  SHOAL_HOST_DEVICE Extent rows_of(Index task) const {
    if (!shares_rows()) {
      return {task, task + 1};
    }
    const Extent all = all_positions();
    const Index each = ceil_div(all.end - all.begin, workers);
    return {smaller(all.begin + task * each, all.end), smaller(all.begin + (task + 1) * each, all.end)};
  }

  SHOAL_HOST_DEVICE Extent positions_of(Index row) const {
    return pools() ? Extent{offsets[row], offsets[row + 1]} : Extent{row, row + 1};
  }

  // A bad index is counted unless `again`.
  SHOAL_HOST_DEVICE Index row_at(Index position, bool again = false) const {
    const Index index = indices.data != nullptr ? indices[position] : position;
    return table.row_of(index, {check.repairs, again ? nullptr : check.violations}, position);
  }

  SHOAL_HOST_DEVICE float weight_at(Index position) const {
    return weights != nullptr ? weights[position] : 1;
  }

  // Positions without a row count in a mean.
  SHOAL_HOST_DEVICE float factor_for(Extent positions) const {
    const Index length = positions.end - positions.begin;
    return pooling == Pooling::mean && length > 1 ? 1 / static_cast<float>(length) : 1;
  }

  SHOAL_HOST_DEVICE void put(Index row, Index column, float value) const {
    std::byte* first = out + row * pitch;
    if (type == OutputType::fp32) {
      reinterpret_cast<float*>(first)[column] = value;
    } else {
      reinterpret_cast<std::uint16_t*>(first)[column] =
          type == OutputType::fp16 ? to_fp16(value) : to_bf16(value);
    }
  }
};

void look_up_bags(Device& device, std::span<const BagLookup> lookups, bool tuned = true);

namespace detail {
// Neither writes packed output, and a GPU's needs rows that start on four bytes.
void look_up_bags_cpu(Device& device, std::span<const BagLookup> lookups);
void look_up_bags_cuda(Device& device, std::span<const BagLookup> lookups);
}  // namespace detail

}  // namespace shoal
