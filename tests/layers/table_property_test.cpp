// Random tables on random streams, against the plain model.
#include "layers/table_dice.h"
#include "layers/table_trial.h"

namespace shoal::testing {
namespace {

using Kind = Reader::Kind;
using OnFull = TableSpec::OnFull;

void try_seed(Device& device, Index seed) {
  SCOPED_TRACE(fmt::format("seed {}", seed));
  const RandomKey key = RandomKey(100).with(seed);
  Dice dice(key.with("setup"));
  StreamShape shape;
  shape.steps = effort(device, 20, 10);
  shape.most_distinct = dice.pick({4, 30, 70});
  shape.known_ids = shape.most_distinct * dice.pick({3, 10});
  shape.drift = dice.pick({0, 3});
  shape.hot_step = seed % 4 == 0 ? 1 + dice.below(shape.steps) : 0;
  const TableSetup setup = draw_setup(dice, shape);
  const std::vector<TableStep> steps = random_steps(key, setup, shape);

  // One of the two halves has all ranks, and the other fewer if that can be.
  const int all = world().all().size();
  const int fewer = 1 + static_cast<int>(dice.below(std::max(all - 1, 1)));
  const bool shrinks = seed % 2 == 0;
  TableTrial trial(device, first_ranks(shrinks ? all : fewer, device), setup, 3e-4);
  for (Index table = 0; table < count_of(setup.tables); ++table) {
    if (setup.tables[table].frozen) {
      trial.add(table, id_range(-2, 200));
    }
  }
  const std::span<const TableStep> rest(steps);
  const std::size_t half = steps.size() / 2;
  trial.take(rest.first(half));
  trial.move_to(first_ranks(shrinks ? fewer : all, device));
  trial.check_tables();
  trial.take(rest.subspan(half));
  trial.check_tables();
}

using DistributedTableProperties = DeviceTest;

// --gtest_random_seed=N tries other seeds.
TEST_P(DistributedTableProperties, RandomTablesMatchThePlainOnesAcrossASaveAndLoad) {
  const Index seeds = effort(device(), 24, 6);
  for (Index seed = 0; seed < seeds; ++seed) {
    try_seed(device(), seeds * GTEST_FLAG_GET(random_seed) + seed);
  }
}

// The tables are far larger than a step, so one pool of candidates serves many steps.
TEST_P(DistributedTableProperties, LongRunsOfLruAndLfuEvictTheRightRows) {
  TableSetup setup;
  for (const OnFull on_full : {OnFull::lru, OnFull::lfu}) {
    for (const bool sweeps : {false, true}) {
      const Index table = count_of(setup.tables);
      TableSpec& spec = setup.tables.emplace_back(sgd_table(fmt::format("t{}", table), 2));
      spec.on_full = on_full;
      spec.max_rows = effort(device(), 1500, 150);
      spec.evict_after = sweeps ? std::optional<Index>(70) : std::nullopt;
      spec.evict_every = 37;
      setup.readers.push_back({table, Kind::single});
      setup.readers.push_back({table, Kind::source});
    }
  }
  const StreamShape shape{effort(device(), 400, 24), 100, 60, 6000, 5};
  const std::vector<TableStep> steps = random_steps(RandomKey(2), setup, shape);
  TableTrial trial(device(), &group(), setup);
  for (std::size_t first = 0; first < steps.size(); first += 40) {
    trial.take(std::span(steps).subspan(first, std::min<std::size_t>(40, steps.size() - first)));
    trial.check_tables();
  }
  EXPECT_EQ(count_of(trial.plain().image(0).rows), setup.tables[0].max_rows);
}

TEST_P(DistributedTableProperties, AnEndlessStreamReusesItsSlots) {
  TableSetup setup{{sgd_table("stream", 2)}, {{0, Kind::sum}}};
  setup.tables[0].admit_count = 2;
  setup.tables[0].evict_after = 3;
  setup.tables[0].evict_every = 2;
  TableTrial trial(device(), &group(), setup);
  Table& table = trial.rig().lookup(0).table();
  const auto sizes = [&] {
    return std::vector{table.ids().capacity(), table.ids().view().bucket_count, table.waiting()->capacity(),
                       table.waiting()->view().bucket_count};
  };
  const Index steps = effort(device(), 240, 24);
  std::vector<Index> early;
  for (Index step = 1; step <= steps; ++step) {
    // A third of the ids come again in the next step, and are admitted then.
    const Ask ask{id_range(step * 400, 600), {1, -1}};
    trial.take({step, {{static_cast<int>(step), {ask}}}});
    if (step % (steps / 3) == 0) {
      trial.check_tables();
    }
    if (step == 2 * steps / 3) {
      early = sizes();
    }
  }
  EXPECT_EQ(sizes(), early);
  EXPECT_LT(table.ids().capacity(), 16'000);
  EXPECT_LT(table.waiting()->capacity(), 16'000);
}

// They take several launches of each kernel.
TEST_P(DistributedTableProperties, DozensOfTablesShareAStep) {
  TableSetup setup;
  for (Index table = 0; table < 45; ++table) {
    setup.tables.push_back(
        sgd_table(fmt::format("t{}", table), table % 5 == 0 ? 3 : 8, 0.01 * static_cast<double>(table + 1)));
    setup.readers.push_back({table, table % 3 == 0 ? Kind::mean : Kind::single});
  }
  TableTrial trial(device(), &group(), setup);
  trial.take(random_steps(RandomKey(3), setup, {4}));
  trial.check_tables();
}

TEST_P(DistributedTableProperties, AHotIdIsSummedAtEveryWidthByEveryRule) {
  TableSetup setup;
  const std::vector<UpdateRule> rules = every_rule(0.05);
  for (const Index dim : {1, 3, 5, 8, 64, 128, 132, 300}) {
    const Index table = count_of(setup.tables);
    setup.tables.push_back(sgd_table(fmt::format("t{}", table), dim));
    setup.tables.back().rule = rules[(table + 3) % count_of(rules)];
    setup.readers.push_back({table, table % 2 == 0 ? Kind::single : Kind::sum, table % 4 == 1});
  }
  StreamShape shape{3};
  shape.hot_step = 2;
  TableTrial trial(device(), &group(), setup);
  trial.take(random_steps(RandomKey(4), setup, shape));
  trial.check_tables();
}

SHOAL_ON_EACH_DEVICE(DistributedTableProperties);

}  // namespace
}  // namespace shoal::testing
