#include "shoal/engine/ranker.h"

#include "shoal/engine/retrieval_evaluator.h"
#include "support/models.h"

namespace shoal::testing {
namespace {

TEST(RetrievalMetrics, FollowTheirDefinitions) {
  const Metrics metrics = retrieval_metrics(std::vector<Index>{1, 3, 4, 2501}, std::vector<Index>{3});
  const Metrics want{{"hr@3", 0.5},
                     {"ndcg@3", 1.5 / 4},
                     {"mrr@3", (1 + 1.0 / 3) / 4},
                     {"mrr", (1 + 1.0 / 3 + 0.25 + 1.0 / 2501) / 4}};
  ASSERT_EQ(metrics.size(), want.size());
  for (std::size_t i = 0; i < want.size(); ++i) {
    EXPECT_EQ(metrics[i].first, want[i].first);
    EXPECT_DOUBLE_EQ(metrics[i].second, want[i].second);
  }
}

using DistributedRanker = DeviceTest;

TEST_P(DistributedRanker, CountsBetterItemsOfAllRanksInBlocks) {
  constexpr Index kItems = 60;
  constexpr Index kDim = 5;
  constexpr Index kQueries = 3;  // So one of four ranks has none.
  const TableSpec spec{"items", kDim, Initializer::uniform(1)};
  Embeddings embeddings(device(), group(), RandomKey(1));
  Lookup& shard = embeddings.add(spec);
  std::vector<Id> ids(kItems);
  std::iota(ids.begin(), ids.end(), -20);
  shard.set_catalogue(ids);
  const RandomMatrix queries(device(), RandomKey(2), kQueries, kDim);
  const Ranker::Questions questions{{7, -3, 1000}, {1, 2, 3, 4, 5, 6, 5, 999}, {0, 0, 0, 0, 0, 0, 0, 1}};

  const auto score = [&](Index query, Id id) {
    double dot = 0;
    double squares = 0;
    for (Index c = 0; c < kDim; ++c) {
      const double weight = spec.initializer(RandomKey(1).with("table").with(spec.name).with(id), c);
      dot += weight * queries.at(query, c);
      squares += weight * weight;
    }
    return dot / std::sqrt(squares);
  };
  std::vector<Index> want{1, 1, Ranker::kUnranked};
  for (const Id id : ids) {
    want[0] += (id < 1 || id > 6) && score(0, id) > score(0, 7) ? 1 : 0;
    want[1] += score(1, id) > score(1, -3) ? 1 : 0;
  }

  const Extent mine = shard_extent(kQueries, group().size(), group().rank());
  const Array<std::int32_t> offsets(device(), std::vector<std::int32_t>{0, 1, 2, 3});
  const Jagged jagged{mine.size(), mine.size(), 1, offsets.data()};
  for (const Index block_scores : {Index{35}, Ranker::kBlockScores}) {
    Ranker ranker(device(), group().device(), ranked_rows_of(shard), block_scores);
    EXPECT_EQ(ranker.rank(queries.tensor.slice(mine.begin, mine.size()), jagged, mine.begin, questions),
              want);
  }
}

SHOAL_ON_EACH_DEVICE(DistributedRanker);

}  // namespace
}  // namespace shoal::testing
