#pragma once

#include "shoal/comm/communicator.h"
#include "shoal/engine/ranked_rows.h"
#include "shoal/framework/batch.h"
#include "shoal/framework/tensor_buffer.h"

namespace shoal {

// Finds where each query's target stands among all rows of a sharded table. Queries travel and rows do
// not: every rank counts, a block of scores at a time, its own rows that score as high.
class Ranker {
 public:
  static constexpr Index kUnranked = -1;  // The table has no row for the target.
  static constexpr Index kBlockScores = Index{1} << 22;

  // For each query of a global batch: its target, and ids that do not compete with it.
  struct Questions {
    std::vector<Id> targets;
    std::vector<Id> excluded;
    std::vector<std::int32_t> query_of_excluded;
  };

  Ranker(Device& device, Communicator& owners, std::unique_ptr<RankedRows> items,
         Index block_scores = kBlockScores);

  // Collective. This rank's queries are the last tokens of its sequences in `encoded`, and are numbered
  // from `first_query`. Rank 1 is best; a tie counts against the target.
  std::vector<Index> rank(const Tensor& encoded, const Jagged& jagged, Index first_query,
                          const Questions& questions);

 private:
  Device& device_;
  Communicator& owners_;
  std::unique_ptr<RankedRows> items_;
  Index block_scores_;
  TensorBuffer queries_, target_rows_, targets_, units_, scores_;
  Array<Id> ids_;
  Array<std::int32_t> slots_, query_of_, rivals_;
};

}  // namespace shoal
