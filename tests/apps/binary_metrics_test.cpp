#include "shoal/engine/binary_metrics.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "shoal/framework/placement.h"
#include "shoal/framework/random.h"
#include "support/world.h"

namespace shoal::testing {
namespace {

struct Scores {
  std::vector<float> logits;
  std::vector<float> labels;
};

// Logits around `centre`, a little higher for positives.
Scores random_scores(Index count, float centre, float spread) {
  const RandomKey key(4);
  Scores scores;
  for (Index row = 0; row < count; ++row) {
    scores.labels.push_back(key.with("label").uniform(row) < 0.2F ? 1 : 0);
    scores.logits.push_back(centre + spread * (key.normal(row) + scores.labels.back()));
  }
  return scores;
}

double exact_auc(const Scores& scores) {
  std::vector<float> negatives;
  std::vector<float> positives;
  for (std::size_t row = 0; row < scores.logits.size(); ++row) {
    (scores.labels[row] > 0 ? positives : negatives).push_back(scores.logits[row]);
  }
  std::ranges::sort(negatives);
  double pairs = 0;
  for (const float logit : positives) {
    const auto [first, last] = std::equal_range(negatives.begin(), negatives.end(), logit);
    pairs += static_cast<double>(first - negatives.begin()) + static_cast<double>(last - first) / 2;
  }
  return pairs / static_cast<double>(negatives.size() * positives.size());
}

Metrics measure(const Scores& scores, Communicator& ranks, Index most_bins = BinaryMetrics::kMostBins) {
  const Extent mine = shard_extent(count_of(scores.logits), ranks.size(), ranks.rank());
  BinaryMetrics metrics(most_bins);
  metrics.add(std::span(scores.logits).subspan(mine.begin, mine.size()),
              std::span(scores.labels).subspan(mine.begin, mine.size()));
  return std::move(metrics).finish(ranks);
}

TEST(BinaryMetrics, TiesCountHalfAndExtremeLogitsStayFinite) {
  const Metrics metrics = measure({{-1000, -0.0F, 0, 1000}, {0, 0, 1, 0}}, *make_solo_communicator());
  EXPECT_EQ(metrics[0].first, "log_loss");
  EXPECT_DOUBLE_EQ(metrics[0].second, (1000 + 2 * std::log(2)) / 4);
  EXPECT_EQ(metrics[1], Metrics::value_type("auc", 0.5));
}

TEST(BinaryMetrics, AucNeedsBothLabelsAndLogitsThatAreNumbers) {
  EXPECT_TRUE(std::isnan(measure({{1, 2}, {1, 1}}, *make_solo_communicator())[1].second));
  EXPECT_TRUE(std::isnan(measure({{1, std::nanf("")}, {0, 1}}, *make_solo_communicator())[1].second));
}

// With far fewer bins than a run has.
TEST(BinaryMetrics, AucIsCloseWhereverTheScoresCrowd) {
  for (const auto& [centre, spread] :
       {std::pair{0.0F, 3.0F}, {0, 1e-9F}, {-30, 1}, {-12, 1e-3F}, {-3, 1e-6F}}) {
    Scores scores = random_scores(50'000, centre, spread);
    scores.logits[0] = 50;
    scores.logits[1] = -50;
    EXPECT_NEAR(measure(scores, *make_solo_communicator(), 2048)[1].second, exact_auc(scores), 1e-4)
        << centre;
  }
}

// Two rows leave some of three or four ranks with none.
TEST(DistributedBinaryMetrics, AreThoseOfOneRank) {
  for (const Scores& scores : {random_scores(5001, -2, 1), Scores{{1, 2}, {0, 1}}}) {
    for (const Index most_bins : {64, 2000, 100'000}) {
      const Metrics want = measure(scores, *make_solo_communicator(), most_bins);
      const Metrics got = measure(scores, world().all(), most_bins);
      EXPECT_NEAR(got[0].second, want[0].second, 1e-12);
      EXPECT_EQ(got[1], want[1]);
    }
  }
}

}  // namespace
}  // namespace shoal::testing
