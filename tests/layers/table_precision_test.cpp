// What must not change a bit, and what bf16 may change.
#include <set>

#include "layers/table_stream.h"
#include "layers/table_trial.h"
#include "shoal/layers/embedding/table_contents.h"

namespace shoal::testing {
namespace {

using Kind = Reader::Kind;

TableSpec bf16_table(const std::string& name, Index dim, double rate) {
  TableSpec spec = sgd_table(name, dim, rate);
  spec.precision = DType::bf16;
  return spec;
}

using DistributedTablePrecision = DeviceTest;

TEST_P(DistributedTablePrecision, ARepeatRoutingAheadAndACacheChangeNoBit) {
  TableSetup setup{{sgd_table("limited", 5), bf16_table("rounded", 64, 0.1), sgd_table("filtered", 132)},
                   {{0, Kind::single}, {0, Kind::source}, {1, Kind::mean, true}, {2, Kind::single}}};
  setup.tables[0].rule = every_rule(0)[4];
  setup.tables[0].max_rows = 45;
  setup.tables[0].on_full = TableSpec::OnFull::lru;
  setup.tables[2].rule = every_rule(0)[3];
  setup.tables[2].admit_count = 2;
  setup.tables[2].evict_after = 2;
  setup.tables[2].evict_every = 2;
  StreamShape shape{effort(device(), 40, 6)};
  shape.hot_step = 3;
  const std::vector<TableStep> steps = random_steps(RandomKey(5), setup, shape);

  TableRig first(device(), group(), setup);
  const std::vector<Answers> answers = first.take_all(steps);
  for (const bool ahead : {true, false}) {
    for (const Index cache_rows : {Index{0}, shape.most_distinct + 2}) {
      SCOPED_TRACE(::testing::Message() << "ahead " << ahead << ", cache_rows " << cache_rows);
      setup.ahead = ahead;
      for (TableSpec& spec : setup.tables) {
        spec.cache_rows = cache_rows;
      }
      TableRig other(device(), group(), setup);
      EXPECT_TRUE(other.take_all(steps) == answers);
      for (Index table = 0; table < count_of(setup.tables); ++table) {
        EXPECT_TRUE(is_like(other.image(table), first.image(table), 0)) << "table " << table;
      }
    }
  }
}

TEST_P(DistributedTablePrecision, Bf16RowsRoundAlikeOnAnyNumberOfRanks) {
  TableSetup setup{{bf16_table("narrow", 3, 0.01), bf16_table("wide", 64, 0.01)},
                   {{0, Kind::single}, {1, Kind::sum, true}}};
  setup.tables[1].rule = every_rule(0)[2];
  setup.tables[1].sharding = Sharding::replicated;
  StreamShape shape{effort(device(), 12, 5)};
  shape.exact_sums = true;
  const std::vector<TableStep> steps = random_steps(RandomKey(6), setup, shape);
  TableRig shared(device(), group(), setup);
  TableRig alone(device(), lone_group(device()), setup);
  // Other slots, too.
  alone.add(0, id_range(1'000'000, 10));
  shared.take_all(steps);
  alone.take_all(steps);
  for (Index table = 0; table < 2; ++table) {
    TableImage whole = alone.image(table);
    std::erase_if(whole.rows, [](const auto& row) { return row.second.count == 0; });
    EXPECT_TRUE(is_like(shared.image(table), owned_part(whole, shared.lookup(table)), 0));
  }
}

TEST_P(DistributedTablePrecision, ABf16WireIsCloseAndSendsLess) {
  std::vector<double> bytes;
  for (const DType wire : {DType::f32, DType::bf16}) {
    TableSetup setup{{sgd_table("narrow", 3, 0.05), sgd_table("wide", 128, 0.05)},
                     {{0, Kind::single}, {0, Kind::source}, {1, Kind::mean, true}}};
    setup.tables[0].wire = wire;
    setup.tables[1].wire = wire;
    setup.ranks_per_node = 2;
    const std::vector<TableStep> steps = random_steps(RandomKey(7), setup, {4});
    TableTrial trial(device(), &group(), setup, 2e-2);
    trial.take(steps);
    for (Index table = 0; table < 2; ++table) {
      const TableImage want = owned_part(trial.plain().image(table), trial.rig().lookup(table));
      EXPECT_TRUE(is_like(trial.rig().image(table), want, 1e-2));
    }
    bytes.push_back(trial.rig().take_figures().at("tables.wide.bytes_sent"));
  }
  EXPECT_EQ(bytes[0] > 0, group().size() > 1);
  EXPECT_LE(bytes[1], 0.55 * bytes[0]);
}

using TablePrecision = DeviceTest;

TEST_P(TablePrecision, ABf16RowLandsNextToTheExactResult) {
  for (const Index dim : {5, 64}) {
    TableRig rig(device(), lone_group(device()), {{bf16_table("rounded", dim, 0.5)}, {{}}});
    const std::vector<Id> ids = id_range(0, 50);
    rig.add(0, ids);
    const TableImage before = rig.image(0);
    rig.take({1, tokens_of(ids, std::vector<float>(dim, 0.3F))});
    for (const auto& [id, entry] : rig.image(0).rows) {
      for (Index c = 0; c < dim; ++c) {
        const double exact = before.rows.at(id).row.weights[c] - 0.5 * 0.3F;
        ASSERT_LE(std::abs(entry.row.weights[c] - exact), std::ldexp(1.0, std::ilogb(exact) - 7));
      }
    }
  }
}

// Each step is a thirty-second of the gap between two bf16 numbers, which rounding to the nearest would lose.
TEST_P(TablePrecision, TinyStepsAddUpInBf16Rows) {
  constexpr Index kSteps = 200;
  constexpr double kMove = 1.0 / 4096;
  for (const Index dim : {15, 16}) {
    TableRig rig(device(), lone_group(device()), {{bf16_table("rounded", dim, kMove)}, {{}}});
    const std::vector<Id> ids = id_range(0, 64);
    std::vector<float> gradient(dim);
    std::vector<float> start(64 * dim);
    for (Index i = 0; i < count_of(start); ++i) {
      start[i] = i / dim % 2 == 0 ? 1.5F : -1.5F;
      gradient[i % dim] = 1;
    }
    write_rows(rig.lookup(0).table(), {ids, start});
    for (Index step = 1; step <= kSteps; ++step) {
      rig.take({step, tokens_of(ids, gradient)});
    }
    std::array<double, 2> mean_moves{};
    std::set<std::vector<double>> different_rows;
    for (const auto& [id, entry] : rig.image(0).rows) {
      different_rows.insert(entry.row.weights);
      for (const double weight : entry.row.weights) {
        mean_moves[id % 2] += (start[id * dim] - weight) / static_cast<double>(32 * dim);
      }
      EXPECT_LT(std::ranges::min(entry.row.weights), std::ranges::max(entry.row.weights));
    }
    // The deviation of each mean is 0.0009.
    EXPECT_NEAR(mean_moves[0], kSteps * kMove, 0.004);
    EXPECT_NEAR(mean_moves[1], kSteps * kMove, 0.004);
    EXPECT_EQ(different_rows.size(), ids.size());
  }
}

TEST_P(TablePrecision, Bf16OutputsAndGradientsAreClose) {
  if (!device().is_cuda()) {
    GTEST_SKIP() << "a CPU computes in fp32";
  }
  for (const bool tuned : {true, false}) {
    TableSetup setup{{sgd_table("odd", 5, 0.05), sgd_table("wide", 128, 0.05), sgd_table("wider", 300, 0.05)},
                     {{0, Kind::single}, {1, Kind::single}, {2, Kind::mean, true}, {2, Kind::single}}};
    setup.activations = DType::bf16;
    setup.tuned = tuned;
    StreamShape shape;
    shape.exact_sums = true;
    shape.hot_step = 2;
    TableTrial trial(device(), &lone_group(device()), setup, 5e-3);
    trial.take(random_steps(RandomKey(8), setup, shape));
    trial.check_tables();
  }
}

SHOAL_ON_EACH_DEVICE(DistributedTablePrecision);
SHOAL_ON_EACH_DEVICE(TablePrecision);

}  // namespace
}  // namespace shoal::testing
