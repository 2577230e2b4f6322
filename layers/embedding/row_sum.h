// Sums gradients by distinct id, in a fixed order, and stores the sums or updates the rows with them at once:
// the backward arithmetic of all lookups. An id that fills most of a batch is summed by many threads.
#pragma once

#include "shoal/layers/embedding/grouping.h"
#include "shoal/optim/clipping.h"
#include "shoal/optim/row_update.h"

namespace shoal {

// What a position adds to the sum of its id.
struct alignas(16) Term {
  std::byte* row;
  float weight;
};

struct RowSum {
  Grouping::View groups;
  Index capacity = 0;
  const std::int32_t* live = nullptr;  // How many ids there are, on the device.

  // Position p adds row p of `terms`, unless it is `listed`: then `terms` gives only the type and the width,
  // and the rows are as well aligned.
  Rows terms;
  const Term* listed = nullptr;
  const float* base = nullptr;  // Optional: a packed row for each id, which its sum starts from.

  // Optional: the row of each id in its table. An id with kNone has a sum of zeros, and no update.
  const std::int32_t* places = nullptr;
  // One of these.
  Rows out;
  RowUpdate update;

  SHOAL_HOST_DEVICE Term term(std::int32_t position) const {
    return listed != nullptr ? listed[position] : Term{terms.at(position), 1};
  }
};

void sum_rows(Device& device, std::span<const RowSum> sums, bool tuned);

// The update by sums that were stored in fp32. Of the groups and terms it needs nothing.
void update_rows(Device& device, std::span<const RowSum> sums, const ClipFactor& clip);

namespace detail {
void sum_rows_cuda(Device& device, std::span<const RowSum> sums);
}  // namespace detail

}  // namespace shoal
