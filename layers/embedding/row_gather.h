// Copies or pools rows that are named by number: the forward arithmetic of all lookups.
#pragma once

#include <span>

#include "shoal/framework/rows.h"
#include "shoal/framework/segments.h"
#include "shoal/layers/embedding/id_map.h"

namespace shoal {

// Position p names row places[index[p]] of `from`. A map that is null is the identity, and kNone in either
// stands for zeros. Row r of `to` is position r, or pools the bag of positions [offsets[r], offsets[r + 1]).
struct RowGather {
  Rows from;
  Rows to;
  Index count = 0;  // Of `to`'s rows.
  const std::int32_t* index = nullptr;
  const std::int32_t* places = nullptr;
  const std::int32_t* offsets = nullptr;
  const float* weights = nullptr;  // Optional, for bags.
  bool mean = false;
  // Optional, without bags: the first position of a number that is `copied` has been written already.
  const std::uint8_t* copied = nullptr;
  const std::int32_t* first_positions = nullptr;

  SHOAL_HOST_DEVICE std::int32_t number_of(Index position) const {
    return index != nullptr ? index[position] : static_cast<std::int32_t>(position);
  }

  SHOAL_HOST_DEVICE std::int32_t row_of(Index position) const {
    const std::int32_t number = number_of(position);
    return places != nullptr && number != kNone ? places[number] : number;
  }

  SHOAL_HOST_DEVICE bool is_written(Index position) const {
    const std::int32_t number = number_of(position);
    return copied != nullptr && number != kNone && copied[number] != 0 &&
           first_position_of(first_positions, number) == position;
  }
};

void gather_rows(Device& device, std::span<const RowGather> gathers, bool tuned = true);

namespace detail {
void gather_rows_cuda(Device& device, std::span<const RowGather> gathers);
}  // namespace detail

}  // namespace shoal
