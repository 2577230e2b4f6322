#pragma once

#include "shoal/engine/context.h"
#include "shoal/framework/row_block.h"

namespace shoal {

// One global batch, of which each rank has brought some rows: theirs back to back, in the order of the ranks.
// All of it is collective.
class RowDealer {
 public:
  RowDealer(Context& context, Index my_rows, Index micro_batches);

  const BatchShare& share() const { return share_; }
  // Turns the finished rows that this rank has brought into its share.
  void deal(RowBlock& rows) const;
  // The reverse, for `width` numbers a row, from the ranks that have the outputs. There is one micro-batch.
  std::vector<float> bring_back(const std::vector<float>& results, Index width) const;

 private:
  Extent brought_by(int rank) const { return {starts_[rank], starts_[rank + 1]}; }
  bool is_in_place() const;

  Context& context_;
  std::vector<Index> starts_;
  BatchShare share_;
};

}  // namespace shoal
