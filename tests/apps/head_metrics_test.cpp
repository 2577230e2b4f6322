#include "shoal/engine/head_metrics.h"

#include <gtest/gtest.h>

#include <cmath>
#include <map>

#include "shoal/engine/auc.h"
#include "shoal/framework/placement.h"
#include "shoal/framework/random.h"
#include "support/world.h"

namespace shoal::testing {
namespace {

using Kind = RowHead::Kind;

// Logits around `centre`, a little higher for positives. Some rows have no weight, and some no group.
ScoredRows random_rows(Index count, float centre, float spread) {
  const RandomKey key(4);
  ScoredRows rows;
  for (Index row = 0; row < count; ++row) {
    rows.targets.push_back(key.with("label").uniform(row) < 0.2F ? 1 : 0);
    rows.outputs.push_back(centre + spread * (key.normal(row) + rows.targets.back()));
    rows.weights.push_back(row % 17 == 0 ? 0 : 3 * key.with("weight").uniform(row));
    const auto group = static_cast<Id>(std::pow(300.0F, key.with("group").uniform(row)));
    rows.groups.push_back(row % 13 == 0 ? std::nullopt : std::optional(group - 2));
  }
  return rows;
}

// Looks at every pair of the chosen rows. NaN if there is none.
template <class Predicate>
double pairwise_auc(const ScoredRows& rows, Predicate is_chosen) {
  double ordered = 0;
  double pairs = 0;
  for (Index high = 0; high < count_of(rows.weights); ++high) {
    for (Index low = 0; rows.targets[high] > 0 && is_chosen(high) && low < count_of(rows.weights); ++low) {
      if (rows.targets[low] == 0 && is_chosen(low)) {
        const double weight = double{rows.weights[high]} * rows.weights[low];
        const bool is_tie = rows.outputs[high] == rows.outputs[low];
        ordered += is_tie ? weight / 2 : (rows.outputs[high] > rows.outputs[low] ? weight : 0);
        pairs += weight;
      }
    }
  }
  return ordered / pairs;
}

double pairwise_auc(const ScoredRows& rows) {
  return pairwise_auc(rows, [](Index /*row*/) { return true; });
}

double pairwise_grouped_auc(const ScoredRows& rows) {
  std::map<Id, double> weights;
  for (Index row = 0; row < count_of(rows.weights); ++row) {
    if (rows.groups[row]) {
      weights[*rows.groups[row]] += rows.weights[row];
    }
  }
  double sum = 0;
  double total = 0;
  for (const auto& group : weights) {
    const double auc = pairwise_auc(rows, [&](Index row) { return rows.groups[row] == group.first; });
    sum += std::isnan(auc) ? 0 : group.second * auc;
    total += std::isnan(auc) ? 0 : group.second;
  }
  return sum / total;
}

template <class T>
std::vector<T> share_of(const std::vector<T>& values, Index rows, Communicator& ranks) {
  const Extent mine = shard_extent(rows, ranks.size(), ranks.rank());
  const Index width = count_of(values) / rows;
  return {values.begin() + width * mine.begin, values.begin() + width * mine.end};
}

std::map<std::string, double> measure(Kind kind, const ScoredRows& rows,
                                      const HeadMetrics::Choices& choices = {}) {
  Communicator& ranks = world().all();
  const Index count = count_of(rows.weights);
  const std::unique_ptr<HeadMetrics> tally = make_head_metrics(kind, choices, ranks);
  do {
    tally->add({share_of(rows.outputs, count, ranks), share_of(rows.targets, count, ranks),
                share_of(rows.weights, count, ranks), share_of(rows.groups, count, ranks)});
  } while (!tally->finish_pass());
  const Metrics metrics = tally->metrics();
  return {metrics.begin(), metrics.end()};
}

struct Coarse {
  double auc = 0;
  int passes = 0;
};

// With so few bins that small data strain them.
Coarse coarse_auc(const ScoredRows& rows, double tolerance, Communicator& ranks) {
  Auc auc(tolerance, static_cast<Index>(std::ceil(2 / tolerance)));
  const Extent mine = shard_extent(count_of(rows.weights), ranks.size(), ranks.rank());
  int passes = 0;
  do {
    ++passes;
    for (Index row = mine.begin; row < mine.end; ++row) {
      auc.add(rows.outputs[row], rows.targets[row] > 0, rows.weights[row]);
    }
  } while (!auc.finish_pass(ranks));
  return {auc.value(), passes};
}

TEST(DistributedHeadMetrics, TiesCountHalfAndExtremeLogitsStayFinite) {
  auto metrics = measure(Kind::binary, {{-1000, -0.0F, 0, 1000}, {0, 0, 1, 0}, {1, 1, 1, 1}});
  EXPECT_DOUBLE_EQ(metrics["log_loss"], (1000 + 2 * std::log(2)) / 4);
  EXPECT_EQ(metrics["auc"], 0.5);
  EXPECT_EQ(metrics["calibration"], 2);
}

// Two rows leave some of three or four ranks with none.
TEST(DistributedHeadMetrics, AucNeedsBothLabelsAndLogitsThatAreNumbers) {
  for (const char* name : {"auc", "grouped_auc"}) {
    EXPECT_EQ(measure(Kind::binary, {{1, 2}, {0, 1}, {1, 1}, {7, 7}}, {true})[name], 1);
    EXPECT_TRUE(std::isnan(measure(Kind::binary, {{1, 2}, {1, 1}, {1, 1}, {7, 7}}, {true})[name]));
    EXPECT_TRUE(std::isnan(measure(Kind::binary, {{1, 2}, {0, 1}, {0, 1}, {7, 7}}, {true})[name]));
    EXPECT_TRUE(std::isnan(measure(Kind::binary, {{1, NAN}, {0, 1}, {1, 1}, {7, 7}}, {true})[name]));
  }
}

TEST(DistributedHeadMetrics, BinaryOnesFollowTheirDefinitions) {
  // The second set has many ties.
  for (const ScoredRows& rows : {random_rows(1501, -2, 1), random_rows(700, -3, 1e-6F)}) {
    double weight = 0;
    double labels = 0;
    double predictions = 0;
    double loss = 0;
    for (Index row = 0; row < count_of(rows.weights); ++row) {
      const double chance = 1 / (1 + std::exp(-double{rows.outputs[row]}));
      weight += rows.weights[row];
      labels += rows.weights[row] * rows.targets[row];
      predictions += rows.weights[row] * chance;
      loss -= rows.weights[row] * std::log(rows.targets[row] > 0 ? chance : 1 - chance);
    }
    const double base_loss =
        -labels * std::log(labels / weight) - (weight - labels) * std::log(1 - labels / weight);

    auto metrics = measure(Kind::binary, rows, {true});
    EXPECT_NEAR(metrics["log_loss"], loss / weight, 1e-10);
    EXPECT_NEAR(metrics["auc"], pairwise_auc(rows), 1e-10);
    EXPECT_NEAR(metrics["grouped_auc"], pairwise_grouped_auc(rows), 1e-10);
    EXPECT_NEAR(metrics["normalized_entropy"], loss / base_loss, 1e-10);
    EXPECT_NEAR(metrics["calibration"], predictions / labels, 1e-10);
  }
}

TEST(DistributedHeadMetrics, ErrorsAndRanksAreWeightedMeans) {
  auto errors = measure(Kind::regression, {{1, 5, INFINITY}, {2, 2, 0}, {3, 1, 0}});
  EXPECT_DOUBLE_EQ(errors["rmse"], std::sqrt(3));
  EXPECT_DOUBLE_EQ(errors["mae"], 1.5);

  auto ranks = measure(Kind::in_batch, {{0.5F, 1, 2, 4, 3, 8}, {}, {2, 1, 1}}, {false, {1, 4}});
  const std::map<std::string, double> want{{"loss", 1.5}, {"hr@1", 0.5}, {"hr@4", 0.75}, {"mrr", 2.375 / 4}};
  EXPECT_EQ(ranks, want);
}

TEST(DistributedAuc, KeepsItsToleranceWhereverTheScoresCrowd) {
  for (const auto& [centre, spread] : {std::pair{0.0F, 3.0F}, {0, 1e-9F}, {-30, 1}, {-12, 1e-3F}}) {
    ScoredRows rows = random_rows(3000, centre, spread);
    rows.outputs[1] = 1e30F;
    rows.outputs[2] = -INFINITY;
    const Coarse got = coarse_auc(rows, 0.01, world().all());
    EXPECT_NEAR(got.auc, pairwise_auc(rows), 0.01) << centre;
    EXPECT_NEAR(got.auc, coarse_auc(rows, 0.01, *make_solo_communicator()).auc, 1e-12) << centre;
  }
}

// The outliers fill the bins, so that the crowd falls into one, whose pairs are far from even.
TEST(DistributedAuc, LooksAgainAtACrowdAmongOutliers) {
  ScoredRows rows = random_rows(3000, -12.3F, 1e-4F);
  for (int row = 0; row < 400; ++row) {
    rows.outputs[7 * row] = std::ldexp(row % 2 == 0 ? 1.0F : -1.0F, row / 2 - 100);
  }
  const Coarse got = coarse_auc(rows, 0.004, world().all());
  EXPECT_GT(got.passes, 1);
  EXPECT_NEAR(got.auc, pairwise_auc(rows), 0.004);
  EXPECT_NEAR(got.auc, coarse_auc(rows, 0.004, *make_solo_communicator()).auc, 1e-12);
}

}  // namespace
}  // namespace shoal::testing
