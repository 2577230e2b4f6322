#include "layers/table_stream.h"
#include "layers/table_trial.h"
#include "support/scratch_folder.h"

namespace shoal::testing {
namespace {

// A crowded sketch and a roomy one, each with and without an evictor.
TableSetup sketched_tables() {
  TableSetup setup;
  for (const Index bytes : {256, 1 << 16}) {
    for (const bool evicts : {false, true}) {
      const Index table = count_of(setup.tables);
      TableSpec& spec = setup.tables.emplace_back(sgd_table(fmt::format("t{}", table), 2));
      spec.admit_count = std::array{2, 4, 17, 5}[table];
      spec.sketch_bytes = bytes;
      spec.sharding = std::array{Sharding::modulo, Sharding::hashed, Sharding::replicated}[table % 3];
      spec.clock = table == 3 ? TableSpec::Clock::data : TableSpec::Clock::step;
      if (evicts) {
        spec.evict_after = table == 3 ? 3 * kSecondsPerStep : 3;
        spec.evict_every = table == 3 ? 1 : 2;
      }
      setup.readers.push_back({table, Reader::Kind::single});
      setup.readers.push_back({table, Reader::Kind::source});
    }
  }
  return setup;
}

// Checkpoints hold these bits. The values follow from the formula in docs/checkpoints.md.
TEST(SketchLayout, NeverChanges) {
  std::array<std::uint32_t, 8> words{};
  const SketchView sketch{words.data(), 8, 4};
  sketch.raise(-7, 9);
  sketch.raise(123456789012345, 2);
  EXPECT_EQ(words, (std::array<std::uint32_t, 8>{0x290, 0x9000, 0x90, 0x0, 0x20000, 0x920000, 0x0, 0x20000}));
}

using DistributedSketch = DeviceTest;

TEST_P(DistributedSketch, AdmitsNoLaterThanExactCounts) {
  const TableSetup setup = sketched_tables();
  TableRig rig(device(), group(), setup);
  PlainTables exact(setup);
  std::vector<Index> late(setup.tables.size());
  for (const TableStep& step :
       random_steps(RandomKey(9), setup, {effort(device(), 120, 10), 60, 30, 200, 2})) {
    rig.take(step);
    exact.take(step);
    for (Index table = 0; table < count_of(late); ++table) {
      const TableImage shard = rig.image(table);
      for (const auto& [id, entry] : exact.image(table).rows) {
        late[table] += rig.lookup(table).owns(id) && !shard.rows.contains(id) ? 1 : 0;
      }
    }
  }
  EXPECT_EQ(late, std::vector<Index>(late.size()));
  EXPECT_GT(exact.take_events(1).evicted, 0);
}

TEST_P(DistributedSketch, IsTheSameOnAnyNumberOfRanksAndAfterASaveAndLoad) {
  const TableSetup setup = sketched_tables();
  const std::vector<TableStep> steps = random_steps(RandomKey(10), setup, {effort(device(), 30, 10)});
  TableRig alone(device(), lone_group(device()), setup);
  alone.take_all(steps);

  const std::size_t half = steps.size() / 2;
  const ScratchFolder folder;
  if (Group* fewer = first_ranks(std::max(group().size() - 1, 1), device())) {
    TableRig before(device(), *fewer, setup);
    before.take_all(std::span(steps).first(half));
    before.save(folder.path(), steps[half - 1].step);
  }
  barrier(world().all());
  TableRig after(device(), group(), setup);
  after.load(folder.path());
  after.take_all(std::span(steps).subspan(half));
  for (Index table = 0; table < count_of(setup.tables); ++table) {
    SCOPED_TRACE(table);
    EXPECT_TRUE(is_like(after.image(table), owned_part(alone.image(table), after.lookup(table)), 1e-4));
    EXPECT_TRUE(after.lookup(table).table().sketch()->words().to_host() ==
                alone.lookup(table).table().sketch()->words().to_host());
  }
}

class Sketch : public DeviceTest {
 protected:
  static TableSetup one_table(Index bytes) {
    TableSetup setup{{sgd_table("sketched", 1)}, {{0, Reader::Kind::sum}}};
    setup.tables[0].admit_count = 3;
    setup.tables[0].sketch_bytes = bytes;
    return setup;
  }

  static TableStep bag_step(Index step, Id first, Index count) {
    return {step, {{0, {{id_range(first, count), {1}}}}}};
  }
};

TEST_P(Sketch, ALargeOneIsRarelyEarlyAndNeverGrows) {
  constexpr Index kBytes = 1 << 18;
  TableRig rig(device(), lone_group(device()), one_table(kBytes));
  Index bytes_at_first = 0;
  for (Index step = 1; step <= 40; ++step) {
    // Each id comes twice.
    rig.take(bag_step(step, step * 1000, 2000));
    bytes_at_first = step == 5 ? device().live_bytes() : bytes_at_first;
  }
  EXPECT_LT(rig.take_figures().at("tables.sketched.rows"), 40);
  EXPECT_EQ(device().live_bytes(), bytes_at_first);
  EXPECT_LE(rig.lookup(0).table().sketch()->words().bytes(), kBytes);
  EXPECT_EQ(rig.lookup(0).table().waiting(), nullptr);
}

TEST_P(Sketch, ForgetsIdsThatHaveLongBeenIdle) {
  TableSetup setup = one_table(1 << 16);
  setup.tables[0].evict_after = 2;
  setup.tables[0].evict_every = 1;
  TableRig rig(device(), lone_group(device()), setup);
  for (Index step = 1; step <= 50; ++step) {
    rig.take(bag_step(step, 0, step % 10 == 0 ? 100 : 0));
  }
  EXPECT_EQ(rig.take_figures().at("tables.sketched.admitted"), 0);
}

SHOAL_ON_EACH_DEVICE(DistributedSketch);
SHOAL_ON_EACH_DEVICE(Sketch);

}  // namespace
}  // namespace shoal::testing
