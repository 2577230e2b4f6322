#include "shoal/layers/embedding/embeddings.h"

#include "layers/table_stream.h"
#include "layers/table_trial.h"
#include "shoal/layers/embedding/table_contents.h"

namespace shoal::testing {
namespace {

using Kind = Reader::Kind;

std::vector<Id> ids_of(const TableImage& image) {
  std::vector<Id> ids;
  ids.reserve(image.rows.size());
  for (const auto& [id, entry] : image.rows) {
    ids.push_back(id);
  }
  return ids;
}

using DistributedEmbeddings = DeviceTest;

TEST_P(DistributedEmbeddings, TheWorkedExampleOfTwoRanks) {
  if (group().size() < 2) {
    GTEST_SKIP() << "needs two ranks";
  }
  Group* pair = first_ranks(2, device());
  TableTrial trial(device(), pair, {{sgd_table("example", 1)}, {{}}});
  trial.take({1, joined(tokens_of({1, 2, 1, 3}, {1}, 0), tokens_of({2, 6, 1, 5}, {1}, 1))});
  trial.check_tables();
  if (pair == nullptr) {
    return;
  }
  const bool first = pair->rank() == 0;
  const Route& route = trial.rig().embeddings().route();
  // The matrix [[1, 2], [2, 2]] is its own transpose.
  const std::vector<Index> counts{first ? 1 : 2, 2};
  EXPECT_EQ(route.traffic(0, 0).sent, counts);
  EXPECT_EQ(route.traffic(0, 0).received, counts);

  const DistinctIds merged = route.distinct(1, 0);
  std::vector<Id> received;
  for (const Index index : download(device(), route.stage(1).index_of(0), route.stage(1).positions(0))) {
    received.push_back(download(device(), merged.ids + index, 1).front());
  }
  // The order within one sender's part is free.
  std::sort(received.begin(), received.begin() + counts[0]);
  std::sort(received.begin() + counts[0], received.end());
  EXPECT_EQ(received, (first ? std::vector<Id>{2, 2, 6} : std::vector<Id>{1, 3, 1, 5}));
  EXPECT_EQ(ids_of(trial.rig().image(0)), (first ? std::vector<Id>{2, 6} : std::vector<Id>{1, 3, 5}));
}

TEST_P(DistributedEmbeddings, TwoLevelsSendAnIdOutOfItsNodeOnce) {
  if (group().size() < 3) {
    GTEST_SKIP() << "needs two nodes, one of them with two ranks";
  }
  TableSetup setup{{sgd_table("relayed", 1)}, {{}}};
  setup.ranks_per_node = 2;
  TableTrial trial(device(), &group(), setup);
  trial.take({1, joined(tokens_of({2}, {1}, 0), tokens_of({2}, {3}, 1))});
  trial.check_tables();
  const std::vector<Index>& received = trial.rig().embeddings().route().traffic(1, 0).received;
  EXPECT_EQ(received[0] + received[1], group().rank() == 2 ? 1 : 0);
}

TEST_P(DistributedEmbeddings, EvaluationReadsZerosForUnknownIdsAndChangesNothing) {
  TableSetup setup{{sgd_table("t", 2)}, {{}}};
  setup.tables[0].admit_count = 2;
  TableRig rig(device(), group(), setup);
  rig.take({1, tokens_of({1, 1, 2}, {1, 1})});
  const TableImage before = rig.image(0);
  for (const auto& [token, answers] : rig.take({1, tokens_of({1, 2, 2, -9, -9}, {1, 1}, 1), false})) {
    EXPECT_EQ(answers[0].values == std::vector<double>(2), token > 0);
  }
  EXPECT_TRUE(is_like(rig.image(0), before, 0));
}

TEST_P(DistributedEmbeddings, AFrozenTableNeverChangesBesideOneThatLearns) {
  TableSetup setup{{sgd_table("frozen", 8), sgd_table("learning", 3)},
                   {{0, Kind::mean}, {0, Kind::source}, {1, Kind::single}},
                   2};
  setup.tables[0].rule = every_rule(0.05)[5];
  setup.tables[0].frozen = true;
  TableTrial trial(device(), &group(), setup);
  trial.add(0, id_range(-2, 50));
  const TableImage before = trial.rig().image(0);
  trial.take(random_steps(RandomKey(11), setup, {4}));
  trial.check_tables();
  EXPECT_TRUE(is_like(trial.rig().image(0), before, 0));
}

TEST_P(DistributedEmbeddings, ALimitTakesTheLowerIdFirstAndNoRowThatTheStepOnlyReads) {
  for (const TableSpec::OnFull on_full : {TableSpec::OnFull::lru, TableSpec::OnFull::lfu}) {
    TableSetup setup{{sgd_table("t", 1)}, {{0, Kind::source}}};
    setup.tables[0].max_rows = 4;
    setup.tables[0].on_full = on_full;
    TableTrial trial(device(), &group(), setup);
    trial.take({1, {{0, {{{3, -5, 2, -7}, {1}, {}, {1, 1, 1, 1}}}}}});
    trial.take({2, {{1, {{{-7, 10, 11}, {1}, {}, {0, 1, 1}}}}}});
    trial.check_tables();
    EXPECT_EQ(ids_of(trial.plain().image(0)), (std::vector<Id>{-7, 3, 10, 11}));
  }
}

using Pooling = DeviceTest;

TEST_P(Pooling, GradientsMatchFiniteDifferences) {
  constexpr Index kDim = 3;
  constexpr float kNudge = 0.125F;
  const TableSetup setup{
      {sgd_table("t", kDim, 1)},
      {{0, Kind::single}, {0, Kind::sum}, {0, Kind::sum, true}, {0, Kind::mean}, {0, Kind::mean, true}}};
  const std::vector<std::vector<Id>> bags{{1, 2, 1}, {}, {3}, {4, 2, 3, 1, 4}};
  TableStep step{1};
  for (const std::vector<Id>& bag : bags) {
    Token& token = step.tokens.emplace_back();
    for (const Reader& reader : setup.readers) {
      const RandomKey key = RandomKey(12).with(count_of(step.tokens)).with(count_of(token.asks));
      Ask& ask = token.asks.emplace_back();
      ask.ids = reader.kind == Kind::single ? std::vector<Id>{count_of(step.tokens)} : bag;
      ask.gradient = {key.normal(0), key.normal(1), key.normal(2)};
      for (Index p = 0; reader.weighted && p < count_of(bag); ++p) {
        ask.weights.push_back(key.normal(3 + p));
      }
    }
  }

  TableRig rig(device(), lone_group(device()), setup);
  // The loss whose gradients the tokens carry.
  const auto loss_with = [&](const HostRows& rows) {
    write_rows(rig.lookup(0).table(), rows.view());
    double loss = 0;
    for (const auto& [token, answers] : rig.take({0, step.tokens, false})) {
      for (std::size_t r = 0; r < answers.size(); ++r) {
        for (Index c = 0; c < kDim; ++c) {
          loss += answers[r].values[c] * step.tokens[token].asks[r].gradient[c];
        }
      }
    }
    return loss;
  };
  HostRows start{id_range(1, 4)};
  for (Index i = 0; i < 4 * kDim; ++i) {
    start.weights.push_back(RandomKey(14).normal(i));
  }
  std::vector<double> slopes;
  for (Index i = 0; i < 4 * kDim; ++i) {
    HostRows above = start;
    HostRows below = start;
    above.weights[i] += kNudge;
    below.weights[i] -= kNudge;
    slopes.push_back((loss_with(above) - loss_with(below)) / (2 * kNudge));
  }

  write_rows(rig.lookup(0).table(), start.view());
  rig.take(step);
  const TableImage after = rig.image(0);
  for (Index i = 0; i < 4 * kDim; ++i) {
    EXPECT_NEAR(start.weights[i] - after.rows.at(start.ids[i / kDim]).row.weights[i % kDim], slopes[i], 1e-4);
  }
}

SHOAL_ON_EACH_DEVICE(DistributedEmbeddings);
SHOAL_ON_EACH_DEVICE(Pooling);

}  // namespace
}  // namespace shoal::testing
