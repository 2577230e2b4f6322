// How much memory a table takes, and what happens at its limits.
#include "layers/table_trial.h"
#include "shoal/framework/error.h"
#include "shoal/framework/host_memory.h"
#include "support/scratch_folder.h"

namespace shoal::testing {
namespace {

constexpr Index kIdsPerStep = 8192;

class TableSize : public DeviceTest {
 protected:
  static TableSetup pooled(const TableSpec& spec) { return {{spec}, {{0, Reader::Kind::sum}}}; }

  static TableStep new_ids(Index step, Index dim) {
    return {step, {{0, {{id_range(step * kIdsPerStep, kIdsPerStep), std::vector<float>(dim, 1)}}}}};
  }

  // `arrays` may each end in a page that is hardly used. Two pages more are for the buffers of a step.
  static double bound(Index ids, Index row_bytes, Index arrays) {
    return 1.15 * static_cast<double>(ids * row_bytes) +
           static_cast<double>(48 * ids + (arrays + 2) * kHugePage);
  }

  void start_measuring() {
    device().reset_peak_bytes();
    bytes_before_ = device().live_bytes();
  }
  double peak() const { return static_cast<double>(device().peak_bytes() - bytes_before_); }

  // Whether the message of the error that `step` ends in has all `words`.
  static void expect_error(TableRig& rig, const TableStep& step, const std::vector<std::string>& words) {
    std::string message = "no error";
    try {
      rig.take(step);
    } catch (const Error& error) {
      message = error.what();
    }
    for (const std::string& word : words) {
      EXPECT_NE(message.find(word), std::string::npos) << word << " is not in: " << message;
    }
  }

 private:
  Index bytes_before_ = 0;
};

TEST_P(TableSize, NarrowRowsStayWithinTheBoundWhileTheyGrow) {
  start_measuring();
  TableRig rig(device(), lone_group(device()), pooled(sgd_table("narrow", 1)));
  for (Index step = 1; step <= 250; ++step) {
    rig.take(new_ids(step, 1));
    ASSERT_LE(peak(), bound(step * kIdsPerStep, 4, 4)) << "step " << step;
  }
}

TEST_P(TableSize, WideRowsStayWithinTheBoundWhileTheyGrowSaveAndLoad) {
  constexpr Index kDim = 32;
  constexpr Index kRowBytes = 3 * kDim * 4;
  constexpr Index kSteps = 24;
  TableSpec spec = sgd_table("wide", kDim);
  spec.rule = every_rule(0)[4];
  const ScratchFolder folder;
  const double final_bound = bound(kSteps * kIdsPerStep, kRowBytes, 6);
  start_measuring();
  {
    TableRig rig(device(), lone_group(device()), pooled(spec));
    for (Index step = 1; step <= kSteps; ++step) {
      rig.take(new_ids(step, kDim));
      ASSERT_LE(peak(), bound(step * kIdsPerStep, kRowBytes, 6)) << "step " << step;
    }
    rig.save(folder.path(), kSteps);
    EXPECT_LE(peak(), final_bound);
  }
  start_measuring();
  TableRig rig(device(), lone_group(device()), pooled(spec));
  rig.load(folder.path());
  EXPECT_LE(peak(), final_bound);
  EXPECT_EQ(rig.take_figures().at("tables.wide.rows"), kSteps * kIdsPerStep);
}

TEST_P(TableSize, AWaitingIdCostsACounterAndNoRow) {
  TableSpec spec = sgd_table("waiting", 16);
  spec.admit_count = 2;
  start_measuring();
  TableRig rig(device(), lone_group(device()), pooled(spec));
  for (Index step = 1; step <= 250; ++step) {
    rig.take(new_ids(step, spec.dim));
    ASSERT_LE(peak(), bound(step * kIdsPerStep, 0, 7)) << "step " << step;
  }
  EXPECT_EQ(rig.take_figures().at("tables.waiting.waiting"), 250 * kIdsPerStep);
}

TEST_P(TableSize, GrowthMovesNoRow) {
  TableRig rig(device(), lone_group(device()), pooled(sgd_table("growing", 16)));
  rig.add(0, {-42});
  const void* address = rig.lookup(0).table().working_rows().weights.data;
  const TableStep look{0, tokens_of({-42}, std::vector<float>(16)), false};
  const Answers before = rig.take(look);
  rig.add(0, id_range(0, 100'000));
  EXPECT_EQ(rig.lookup(0).table().working_rows().weights.data, address);
  EXPECT_TRUE(rig.take(look) == before);
}

TEST_P(TableSize, RowsBeyondTwoToThe31ElementsTrain) {
  constexpr Index kDim = 128;
  constexpr Index kRowsBelow = (Index{1} << 31) / kDim;
  if (!device().is_cuda() || device().total_memory() < Index{24} << 30) {
    GTEST_SKIP() << "needs a GPU with 24 GiB";
  }
  for (const bool tuned : {true, false}) {
    TableSetup setup{{sgd_table("huge", kDim)}, {{}}};
    setup.tables[0].rule.momentum = 0.5;
    setup.tuned = tuned;
    TableTrial trial(device(), &lone_group(device()), setup);
    // An offset that wraps would land in these first rows.
    const std::vector<Id> first = id_range(0, 1000);
    trial.add(0, first);
    trial.rig().add(0, id_range(1000, kRowsBelow - 1000));
    const std::vector<Token> last = tokens_of(id_range(-1000, 1000), std::vector<float>(kDim, 0.25F));
    for (Index step = 1; step <= 3; ++step) {
      trial.take({step, last});
    }
    EXPECT_GE(std::ranges::max(download(device(), trial.rig().embeddings().shards().placed(0).places, 1000)),
              kRowsBelow);
    trial.take({3, joined(last, tokens_of(first, std::vector<float>(kDim))), false});
  }
}

TEST_P(TableSize, AStepLargerThanTheCacheIsAnError) {
  TableSetup setup{{sgd_table("cached", 1)}, {{}}};
  setup.tables[0].cache_rows = 10;
  TableRig rig(device(), lone_group(device()), setup);
  const std::vector<Token> ten = tokens_of(id_range(0, 10), {1});
  rig.take({1, joined(ten, ten)});
  expect_error(rig, {2, tokens_of(id_range(0, 11), {1})}, {"'cached'", "11", "10", "cache_rows"});
}

using DistributedTableSize = TableSize;

TEST_P(DistributedTableSize, AFullTableIsAnErrorOnEveryRank) {
  for (const Sharding sharding : {Sharding::modulo, Sharding::replicated}) {
    TableSetup setup{{sgd_table("small", 1)}, {{}}};
    setup.tables[0].max_rows = 37;
    setup.tables[0].sharding = sharding;
    TableRig rig(device(), group(), setup);
    rig.take({1, tokens_of(id_range(0, 37), {1})});
    expect_error(rig, {2, tokens_of({99}, {1})}, {"'small'", "37", "max_rows", "on_full", "evict_after"});
  }
}

TEST_P(DistributedTableSize, AStepLargerThanTheLimitIsAnErrorOnEveryRank) {
  for (const TableSpec::OnFull on_full : {TableSpec::OnFull::lru, TableSpec::OnFull::lfu}) {
    TableSetup setup{{sgd_table("small", 1)}, {{}}};
    setup.tables[0].max_rows = 37;
    setup.tables[0].on_full = on_full;
    TableRig rig(device(), group(), setup);
    rig.take({1, tokens_of(id_range(0, 37), {1})});
    expect_error(rig, {2, tokens_of(id_range(20, 38), {1}, 1)}, {"'small'", "37", "max_rows", "batch_size"});
  }
}

SHOAL_ON_EACH_DEVICE(TableSize);
SHOAL_ON_EACH_DEVICE(DistributedTableSize);

}  // namespace
}  // namespace shoal::testing
