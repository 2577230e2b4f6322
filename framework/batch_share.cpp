#include "shoal/framework/batch_share.h"

namespace shoal {

BatchShare::BatchShare(Index batch_size, int ranks, int rank, Index micro_batches) : ranks_(ranks) {
  do {
    const Extent all = shard_extent(batch_size, micro_batches, count_of(parts_));
    const Extent within = shard_extent(all.size(), ranks, rank);
    parts_.push_back({all, {all.begin + within.begin, all.begin + within.end}});
    samples_ += within.size();
  } while (parts_.back().micro_batch.end < batch_size);
}

// Every micro-batch before the last has the size of the first.
BatchShare::Seat BatchShare::seat_of(Index place) const {
  const Index full_size = parts_.front().micro_batch.size();
  const Index earlier = place / full_size;
  const Index within = place - earlier * full_size;
  const Index per_rank = ceil_div(parts_[earlier].micro_batch.size(), ranks_);
  const auto rank = static_cast<int>(within / per_rank);
  const Index before = earlier == 0 ? 0 : earlier * shard_extent(full_size, ranks_, rank).size();
  return {rank, before + within - rank * per_rank};
}

}  // namespace shoal
