// Faults that other frameworks have had, by their numbers in the list of traps.
#include "layers/table_stream.h"
#include "layers/table_trial.h"
#include "shoal/layers/embedding/table_contents.h"

namespace shoal::testing {
namespace {

using Kind = Reader::Kind;

class DistributedTableTraps : public DeviceTest {
 protected:
  static TableSetup one_table(Kind kind = Kind::single) { return {{sgd_table("t", 1)}, {{0, kind}}}; }

  // Collective. Every rank reads it in a step of evaluation.
  static double value_of(TableRig& rig, Id id) {
    TableStep look{0, {}, false};
    for (int rank = 0; rank < group().size(); ++rank) {
      look.tokens.push_back({rank, {{{id}, {0}}}});
    }
    return rig.take(look).at(group().rank())[0].values[0];
  }

  static void set_value(TableRig& rig, Id id, float value) {
    if (rig.lookup(0).owns(id)) {
      write_rows(rig.lookup(0).table(), HostRows{{id}, {value}}.view());
    }
  }
};

TEST_P(DistributedTableTraps, Trap2ARankWithOnlyEmptyBagsStillServesAndUpdates) {
  TableTrial trial(device(), &group(), one_table(Kind::sum));
  const std::vector<Token> tokens{{0, {{id_range(0, 8), {1}}}}, {1, {{{}, {1}}}}, {1, {{{}, {1}}}}};
  trial.take(std::vector<TableStep>{{1, tokens}, {2, tokens}});
  trial.check_tables();
  EXPECT_FALSE(trial.rig().image(0).rows.empty());
}

TEST_P(DistributedTableTraps, Trap3AStepWithNoKeysChangesNothing) {
  for (const double clip : {0.0, 1.0}) {
    TableSetup setup{{sgd_table("t", 4)}, {{0, Kind::single}, {0, Kind::mean}, {0, Kind::source}}, clip};
    setup.tables[0].rule = every_rule(0.05)[5];
    setup.tables[0].admit_count = 2;
    setup.tables[0].max_rows = 10;
    setup.tables[0].cache_rows = 10;
    TableRig rig(device(), group(), setup);
    rig.take({1});
    rig.add(0, id_range(0, 5));
    const TableImage before = rig.image(0);
    rig.take_all(std::vector<TableStep>{{2}, {2, {}, false}, {3}});
    EXPECT_TRUE(is_like(rig.image(0), before, 0));
  }
}

TEST_P(DistributedTableTraps, Trap4AMeanOverTwoOwnersIsOneMean) {
  TableRig rig(device(), group(), one_table(Kind::mean));
  set_value(rig, 10, 2);
  set_value(rig, 11, 4);
  for (const auto& [token, answers] : rig.take({1, {{0, {{{10, 11}, {1}}}}}})) {
    EXPECT_EQ(answers[0].values[0], 3);
  }
  EXPECT_EQ(value_of(rig, 10), 2 - 0.5 * 0.5);
  EXPECT_EQ(value_of(rig, 11), 4 - 0.5 * 0.5);
}

TEST_P(DistributedTableTraps, Trap5TheMeanOfAnEmptyBagIsZeroAndTrainsNothing) {
  TableRig rig(device(), group(), one_table(Kind::mean));
  set_value(rig, 1, 2);
  const Token empty{0, {{{}, {100}}}};
  for (const auto& [token, answers] : rig.take({1, {empty, {0, {{{1}, {0}}}}, empty, empty}})) {
    EXPECT_EQ(answers[0].values[0], token == 1 ? 2 : 0);
  }
  EXPECT_EQ(value_of(rig, 1), 2);
  EXPECT_EQ(rig.take_figures().at("tables.t.rows"), 1);
}

TEST_P(DistributedTableTraps, Trap6AKeyOnTwoRanksGetsOneUpdateFromTheSum) {
  TableSetup setup = one_table();
  setup.tables[0].rule = {UpdateRule::Kind::adagrad, {0.5}, 0, 0, 1};
  TableRig rig(device(), group(), setup);
  set_value(rig, 7, 1);
  rig.take({1, joined(tokens_of({7}, {5}, 0), tokens_of({7}, {-2}, 1))});
  EXPECT_NEAR(value_of(rig, 7), 1 - 0.5 * 3 / (3 + 1), 1e-6);
}

TEST_P(DistributedTableTraps, Trap7ACapacityOfFiveIsFiveOnAnyNumberOfRanks) {
  TableSetup setup = one_table();
  setup.tables[0].max_rows = 5;
  TableRig rig(device(), group(), setup);
  // All have one owner.
  rig.take({1, tokens_of(id_range(0, 5, 12), {1})});
  const std::map<std::string, double> figures = rig.take_figures();
  EXPECT_EQ(figures.at("tables.t.rows"), 5);
  EXPECT_EQ(figures.at("tables.t.load"), 1);
}

TEST_P(DistributedTableTraps, Trap8StridedKeysAreSpreadByHashingOrWarnedOf) {
  const int ranks = group().size();
  for (const Sharding sharding : {Sharding::hashed, Sharding::modulo}) {
    TableSetup setup = one_table();
    setup.tables[0].sharding = sharding;
    TableRig rig(device(), group(), setup);
    rig.take({1, tokens_of(id_range(0, 1000, ranks), {1})});
    rig.metrics().collect();
    const std::vector<std::string> warnings = rig.metrics().take_warnings();
    EXPECT_EQ(warnings.size(), sharding == Sharding::modulo && ranks > 1 ? 1U : 0U);
    for (const std::string& warning : warnings) {
      EXPECT_NE(warning.find("hashed"), std::string::npos) << warning;
    }
    EXPECT_TRUE(rig.metrics().take_warnings().empty());
    if (sharding == Sharding::hashed) {
      EXPECT_NEAR(static_cast<double>(rig.image(0).rows.size()), 1000.0 / ranks, 50);
    }
  }
}

TEST_P(DistributedTableTraps, Trap9MinusOneMinusTwoAndZeroAreOrdinaryKeys) {
  TableTrial trial(device(), &group(), one_table());
  const std::vector<Token> tokens = joined(tokens_of({-1, -2, 0}, {1}), tokens_of({-1, -1, -2}, {2}, 1));
  trial.take(std::vector<TableStep>{{1, tokens}, {2, tokens}});
  trial.check_tables();
  EXPECT_EQ(trial.plain().image(0).rows.size(), 3U);
}

TEST_P(DistributedTableTraps, Trap10CountsAreTakenBeforeDeduplication) {
  TableSetup setup = one_table();
  setup.tables[0].admit_count = 8;
  TableRig rig(device(), group(), setup);
  const std::vector<Token> tokens = joined(tokens_of({5, 5, 5}, {1}), tokens_of({5}, {1}, 1));
  for (Index step = 1; step <= 3; ++step) {
    rig.take({step, tokens});
    TableImage image = rig.image(0);
    if (rig.lookup(0).owns(5)) {
      EXPECT_EQ((step == 1 ? image.waiting : image.rows)[5].count, 4 * step);
    }
  }
}

TEST_P(DistributedTableTraps, Trap11AReusedSlotStartsFresh) {
  TableSetup setup = one_table();
  setup.tables[0].rule = every_rule(0)[4];
  setup.tables[0].evict_after = 0;
  setup.tables[0].evict_every = 1;
  TableTrial trial(device(), &group(), setup);
  // The two keys have one owner on up to four ranks.
  const auto slots_after = [&](const TableStep& step) {
    trial.take(step);
    IdMap& ids = trial.rig().lookup(0).table().ids();
    trial.check_tables();
    Index cursor = 0;
    return ids.list(cursor, ids.size()).slots;
  };
  const std::vector<std::int32_t> slots = slots_after({1, tokens_of(std::vector<Id>(50, 12), {1})});
  EXPECT_TRUE(slots_after({2}).empty());
  EXPECT_EQ(slots_after({3, tokens_of({24}, {-1})}), slots);
  EXPECT_EQ(trial.plain().image(0).rows.at(24).count, 1);
}

TEST_P(DistributedTableTraps, Trap12KeysThatHashToOnePlaceAllStay) {
  // Their place is the last, so that the probes wrap around too.
  std::vector<Id> ids;
  for (Id id = 0; ids.size() < 300; id += group().size()) {
    if (IdMapView::hash_of(id) >> 50U == 0x3fff) {
      ids.push_back(id);
    }
  }
  TableSetup setup = one_table();
  setup.tables[0].max_rows = 301;
  setup.tables[0].on_full = TableSpec::OnFull::lru;
  TableTrial trial(device(), &group(), setup);
  trial.take({1, tokens_of({ids.begin(), ids.begin() + 129}, {1})});
  trial.take({2, tokens_of({ids.begin() + 129, ids.end()}, {1})});
  trial.take({2, tokens_of(ids, {1}), false});
  trial.check_tables();
  EXPECT_EQ(trial.plain().image(0).rows.size(), ids.size());
}

TEST_P(DistributedTableTraps, Trap13TunedKernelsAgreeWithTheGenericOnesAtOddWidths) {
  TableSetup setup;
  for (const Index dim : {1, 3, 5}) {
    const Index table = count_of(setup.tables);
    setup.tables.push_back(sgd_table(fmt::format("t{}", dim), dim));
    setup.tables.back().rule = every_rule(0)[2 + table];
    setup.readers.push_back({table, Kind::single});
    setup.readers.push_back({table, Kind::mean, true});
  }
  const std::vector<TableStep> steps = random_steps(RandomKey(13), setup, {3});
  TableTrial tuned(device(), &group(), setup);
  setup.tuned = false;
  TableTrial generic(device(), &group(), setup);
  tuned.take(steps);
  generic.take(steps);
  for (Index table = 0; table < 3; ++table) {
    EXPECT_TRUE(is_like(tuned.rig().image(table), generic.rig().image(table), 1e-5));
  }
}

SHOAL_ON_EACH_DEVICE(DistributedTableTraps);

}  // namespace
}  // namespace shoal::testing
