#pragma once

#include "shoal/framework/tensor.h"

namespace shoal {

class Lookup;

// One rank's share of the items that queries are scored against. All arrays are on the device.
class RankedRows {
 public:
  // Row i of `weights` is to be ignored if slots[i] is kNone.
  using Visitor = std::function<void(Index first_slot, const Tensor& weights, const std::int32_t* slots)>;

  virtual ~RankedRows() = default;

  virtual Index dim() const = 0;
  // kNone for an id that the share lacks, whose row is zeros.
  virtual void find(const Id* ids, Index count, std::int32_t* slots) = 0;
  virtual void gather(const std::int32_t* slots, const Tensor& rows) = 0;
  virtual void visit(Index block_rows, const Visitor& visitor) = 0;
};

// Of a table that trains.
std::unique_ptr<RankedRows> ranked_rows_of(const Lookup& items);

}  // namespace shoal
