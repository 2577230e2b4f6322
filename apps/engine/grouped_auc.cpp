#include "shoal/engine/grouped_auc.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <tuple>

#include "shoal/comm/lists.h"
#include "shoal/engine/auc.h"
#include "shoal/framework/random.h"

namespace shoal {
namespace {

using Row = GroupedAuc::Row;
using Place = std::deque<Row>::const_iterator;

// Of the sorted rows of the group that starts at `row`, which moves past them.
PairCount count_group(Place& row, const Place& end) {
  PairCount count;
  const Id group = row->group;
  while (row != end && row->group == group) {
    const float score = row->score;
    double negatives = 0;
    double positives = 0;
    for (; row != end && row->group == group && row->score == score; ++row) {
      (row->signed_weight < 0 ? negatives : positives) += std::abs(row->signed_weight);
    }
    count.add_tied(negatives, positives);
  }
  return count;
}

}  // namespace

void GroupedAuc::add(std::span<const Row> rows, Communicator& ranks) {
  const int peers = ranks.size();
  std::vector<std::vector<Row>> outgoing(peers);
  for (const Row& row : rows) {
    outgoing[mix64(static_cast<std::uint64_t>(row.group)) % peers].push_back(row);
  }

  for (const std::vector<Row>& received : exchange_lists<Row>(ranks, {outgoing.begin(), outgoing.end()})) {
    rows_.insert(rows_.end(), received.begin(), received.end());
  }
}

double GroupedAuc::finish(Communicator& ranks) {
  std::array<double, 2> sums{};
  auto& [weighted_areas, weights] = sums;
  if (std::ranges::any_of(rows_, [](const Row& row) { return std::isnan(row.score); })) {
    weighted_areas = std::numeric_limits<double>::quiet_NaN();
    rows_.clear();
  }
  std::ranges::sort(rows_, {}, [](const Row& row) { return std::tuple(row.group, row.score); });
  for (Place row = rows_.begin(); row != rows_.end();) {
    const PairCount group = count_group(row, rows_.end());
    if (group.pairs() > 0) {
      const double weight = group.negatives + group.positives;
      weighted_areas += weight * group.ordered / group.pairs();
      weights += weight;
    }
  }
  rows_.clear();
  ranks.all_reduce(sums.data(), count_of(sums), DType::f64, Reduction::sum);
  return weighted_areas / weights;
}

}  // namespace shoal
