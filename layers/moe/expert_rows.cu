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
  std::int32_t block;

  SHOAL_HOST_DEVICE std::int32_t count_at(Index expert) const {
    return ranges != nullptr ? ranges[expert].end - ranges[expert].begin : *sole_count;
  }

  SHOAL_HOST_DEVICE void operator()(Index expert) const {
    std::int32_t start = 0;
    for (Index earlier = 0; earlier < expert; ++earlier) {
      start += (count_at(earlier) + block - 1) / block * block;
    }
    rows.starts[expert] = start;
    if (expert < rows.experts) {
      rows.counts[expert] = count_at(expert);
    }
  }
};

struct FillPlaces {
  ExpertRows::View rows;
  Segments::View groups;  // Optional, as are the weights.
  std::int32_t top_k;
  const float* weights;

  SHOAL_HOST_DEVICE void operator()(Index place) const {
    const std::int32_t expert = rows.expert_at(place);
    const auto within = static_cast<std::int32_t>(place - rows.starts[expert]);
    std::int32_t assignment = kNone;
    if (within < rows.counts[expert]) {
      assignment = groups.ranges != nullptr ? groups.order[groups.ranges[expert].begin + within] : within;
    }
    rows.assignments[place] = assignment;
    rows.tokens[place] = assignment == kNone ? kNone : assignment / top_k;
    rows.weights[place] = assignment == kNone || weights == nullptr ? 1 : weights[assignment];
  }
};

}  // namespace

void ExpertRows::make_room(const Shape& shape) {
  constexpr Index kMostPlaces = Index{1} << 30;
  require(shape.capacity() <= kMostPlaces,
          "a rank's experts would take {} rows at once, and the limit is 2^30; raise train.micro_batches",
          shape.capacity());
  std::int32_t* starts = numbers_.resize(2 * shape.experts + 1 + 2 * shape.capacity());
  std::int32_t* by_place = starts + 2 * shape.experts + 1;
  view_ = {static_cast<std::int32_t>(shape.experts),
           static_cast<std::int32_t>(shape.capacity()),
           starts,
           starts + shape.experts + 1,
           by_place,
           by_place + shape.capacity(),
           weights_.resize(shape.capacity())};
}

void ExpertRows::arrange(const Shape& shape, const Segments::View& groups, Index top_k,
                         const float* weights) {
  make_room(shape);
  for_each(device_, shape.experts + 1,
           FindStarts{view_, groups.ranges, nullptr, static_cast<std::int32_t>(shape.block)});
  for_each(device_, view_.capacity, FillPlaces{view_, groups, static_cast<std::int32_t>(top_k), weights});
}

void ExpertRows::arrange_first(const Shape& shape, const std::int32_t* count) {
  make_room(shape);
  for_each(device_, 2, FindStarts{view_, nullptr, count, static_cast<std::int32_t>(shape.block)});
  for_each(device_, view_.capacity, FillPlaces{view_, {}, 1, nullptr});
}

}  // namespace shoal
