#include "shoal/framework/batch_share.h"

#include <algorithm>
#include <numeric>
#include <queue>

#include "shoal/framework/error.h"

namespace shoal {

Replicas Replicas::one_each(int ranks) {
  Replicas replicas{ranks, std::vector<int>(ranks)};
  std::iota(replicas.share_of_rank.begin(), replicas.share_of_rank.end(), 0);
  return replicas;
}

std::vector<std::vector<int>> Replicas::holders() const {
  std::vector<std::vector<int>> result(shares);
  for (int rank = 0; rank < count_of(share_of_rank); ++rank) {
    result[share_of_rank[rank]].push_back(rank);
  }
  return result;
}

BatchShare::BatchShare(Index batch_size, int ranks, int rank, Index micro_batches) : ranks_(ranks) {
  do {
    const Extent all = shard_extent(batch_size, micro_batches, count_of(parts_));
    const Extent within = shard_extent(all.size(), ranks, rank);
    parts_.push_back({all, {all.begin + within.begin, all.begin + within.end}});
    samples_ += within.size();
  } while (parts_.back().micro_batch.end < batch_size);
}

BatchShare::BatchShare(std::span<const double> costs, int ranks, int rank, Index micro_batches)
    : BatchShare(count_of(costs), ranks, rank, micro_batches) {
  places_.resize(costs.size());
  std::iota(places_.begin(), places_.end(), 0);
  holders_.resize(costs.size());
  samples_ = 0;
  for (Part& part : parts_) {
    const auto places = std::span(places_).subspan(part.micro_batch.begin, part.micro_batch.size());
    std::ranges::sort(places, {}, [&](Index place) { return std::pair(-costs[place], place); });
    using Load = std::pair<double, int>;
    std::priority_queue<Load, std::vector<Load>, std::greater<>> loads;
    for (int holder = 0; holder < ranks; ++holder) {
      loads.emplace(0, holder);
    }
    for (const Index place : places) {
      const auto [load, holder] = loads.top();
      loads.pop();
      loads.emplace(load + costs[place], holder);
      holders_[place] = holder;
    }
    std::ranges::sort(places, {}, [&](Index place) { return std::pair(holders_[place], place); });
    const auto mine =
        std::ranges::equal_range(places, rank, {}, [&](Index place) { return holders_[place]; });
    part.mine.begin = part.micro_batch.begin + (mine.begin() - places.begin());
    part.mine.end = part.mine.begin + std::ssize(mine);
    samples_ += part.mine.size();
  }
}

// Every micro-batch before the last has the size of the first.
BatchShare::Seat BatchShare::seat_of(Index place) const {
  ensure(holders_.empty(), "dealt samples have no fixed seats");
  const Index full_size = parts_.front().micro_batch.size();
  const Index earlier = place / full_size;
  const Index within = place - earlier * full_size;
  const Index per_rank = ceil_div(parts_[earlier].micro_batch.size(), ranks_);
  const auto rank = static_cast<int>(within / per_rank);
  const Index before = earlier == 0 ? 0 : earlier * shard_extent(full_size, ranks_, rank).size();
  return {rank, before + within - rank * per_rank};
}

}  // namespace shoal
