#include <algorithm>

#include "shoal/framework/error.h"
#include "shoal/framework/launch.h"
#include "shoal/layers/moe/expert_rows.h"

namespace shoal {
namespace {

// Each expert adds up those before it, which is quicker than a scan for so few.
struct FindStarts {
  ExpertRows::View rows;
  const Segments::Range* ranges;  // Or else the next.
  const std::int32_t* sole_count;
  std::int32_t longest_run;

  SHOAL_HOST_DEVICE std::int32_t count_at(Index expert) const {
    return ranges != nullptr ? ranges[expert].end - ranges[expert].begin : *sole_count;
  }

  SHOAL_HOST_DEVICE void operator()(Index expert) const {
    std::int32_t start = 0;
    std::int32_t runs = 0;
    for (Index earlier = 0; earlier < expert; ++earlier) {
      const std::int32_t count = count_at(earlier);
      start += (count + rows.block - 1) / rows.block * rows.block;
      runs += larger(1, (count + longest_run - 1) / longest_run);
    }
    rows.starts[expert] = start;
    rows.first_runs[expert] = runs;
    if (expert < rows.experts) {
      rows.counts[expert] = count_at(expert);
    }
  }
};

struct FillPlaces {
  ExpertRows::View rows;
  Segments::View groups;  // Optional.
  std::int32_t top_k;

  SHOAL_HOST_DEVICE void operator()(Index place) const {
    const std::int32_t expert = rows.expert_at(place);
    const auto within = static_cast<std::int32_t>(place - rows.starts[expert]);
    std::int32_t assignment = kNone;
    if (within < rows.counts[expert]) {
      assignment = groups.ranges != nullptr ? groups.order[groups.ranges[expert].begin + within] : within;
    }
    rows.assignments[place] = assignment;
    rows.tokens[place] = assignment == kNone ? kNone : assignment / top_k;
  }
};

}  // namespace

// A further run costs a copy of the gradient. So large experts have one each while their load is about even,
// and small ones as many as fill a GPU.
Index ExpertRows::Shape::longest_run() const {
  constexpr Index kWeightsOfAFullGpu = Index{1} << 22;
  constexpr Index kMostRunsToFillIt = 64;
  constexpr Index kShortest = 4 * Index{kRunGrain};
  const Index filling = assignments / std::clamp<Index>(kWeightsOfAFullGpu / weights, 1, kMostRunsToFillIt);
  return round_up(std::max(kShortest, std::min(filling, 5 * assignments / (4 * experts))), kRunGrain);
}

void ExpertRows::make_room(const Shape& shape) {
  constexpr Index kMostPlaces = Index{1} << 30;
  require(shape.capacity() <= kMostPlaces,
          "a rank's experts would take {} rows at once, and the limit is 2^30; raise train.micro_batches", shape.capacity());
  std::int32_t* starts = numbers_.resize(shape.bytes() / size_of(DType::i32));
  std::int32_t* by_place = starts + 3 * shape.experts + 2;
  view_ = {static_cast<std::int32_t>(shape.experts),
           static_cast<std::int32_t>(shape.capacity()),
           static_cast<std::int32_t>(shape.block),
           static_cast<std::int32_t>(shape.most_spares()),
           starts,
           starts + shape.experts + 1,
           starts + 2 * shape.experts + 1,
           by_place,
           by_place + shape.capacity()};
}

void ExpertRows::arrange(const Shape& shape, const Segments::View& groups, Index top_k) {
  make_room(shape);
  for_each(device_, shape.experts + 1, FindStarts{view_, groups.ranges, nullptr, static_cast<std::int32_t>(shape.longest_run())});
  for_each(device_, view_.capacity, FillPlaces{view_, groups, static_cast<std::int32_t>(top_k)});
}

void ExpertRows::arrange_first(const Shape& shape, const std::int32_t* count) {
  make_room(shape);
  for_each(device_, 2, FindStarts{view_, nullptr, count, static_cast<std::int32_t>(shape.longest_run())});
  for_each(device_, view_.capacity, FillPlaces{view_, {}, 1});
}

}  // namespace shoal
