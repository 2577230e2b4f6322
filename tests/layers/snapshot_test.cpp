// Random tables go on training while what they were is read.
#include <gmock/gmock.h>

#include "layers/table_dice.h"
#include "layers/table_trial.h"
#include "shoal/engine/saver.h"
#include "shoal/io/checkpoint_folder.h"
#include "support/scratch_folder.h"

namespace shoal::testing {
namespace {

constexpr Index kPlenty = Index{1} << 28;

struct Case {
  Case(const Device& device, Index seed) : key(RandomKey(200).with(seed)), dice(key.with("setup")) {
    StreamShape shape;
    shape.steps = effort(device, 30, 12);
    shape.most_distinct = dice.pick({4, 30, 70});
    shape.known_ids = shape.most_distinct * dice.pick({3, 10});
    shape.drift = dice.pick({0, 3});
    setup = draw_setup(dice, shape);
    for (TableSpec& table : setup.tables) {
      table.precision = dice.one_in(4) ? DType::bf16 : DType::f32;
    }
    steps = random_steps(key, setup, shape);
  }

  // Returns false at the end of the stream.
  bool take_step(TableRig& rig) {
    if (taken == steps.size()) {
      return false;
    }
    rig.take(steps[taken], announced_after(steps, taken));
    ++taken;
    return true;
  }

  RandomKey key;
  Dice dice;
  TableSetup setup;
  std::vector<TableStep> steps;
  std::size_t taken = 0;
};

std::vector<TableImage> images_of(TableRig& rig) {
  std::vector<TableImage> images;
  for (Index table = 0; table < count_of(rig.embeddings().all()); ++table) {
    images.push_back(rig.image(table));
  }
  return images;
}

void enter(const HostRows& rows, const TableSpec& spec, std::map<Id, TableEntry>& entries) {
  const auto row_of = [&](const std::vector<float>& values, std::size_t row) {
    const std::size_t width = values.size() / rows.ids.size();
    const auto part = std::span(values).subspan(row * width, width);
    return std::vector<double>(part.begin(), part.end());
  };
  for (std::size_t row = 0; row < rows.ids.size(); ++row) {
    TableEntry entry{{row_of(rows.weights, row)}, rows.counts[row], rows.last_seen[row]};
    for (std::size_t state = 0; state < rows.state.size(); ++state) {
      entry.row.state[spec.state_names()[state]] = row_of(rows.state[state], row);
    }
    entries[rows.ids[row]] = std::move(entry);
  }
}

// Reads a snapshot into `image`, in pieces with steps between them.
void read_amid_steps(Case& trial, TableRig& rig, Snapshot& snapshot, Index table,
                     const Snapshot::TableCensus& census, TableImage& image) {
  const TableSpec& spec = trial.setup.tables[table];
  for (const Id id : census.rows.removed) {
    EXPECT_EQ(image.rows.erase(id), 1);
  }
  for (const Id id : census.waiting.removed) {
    EXPECT_EQ(image.waiting.erase(id), 1);
  }
  const Index early = trial.dice.below(census.rows.wanted + 1);
  enter(snapshot.next_rows(table, early), spec, image.rows);
  trial.take_step(rig);
  enter(snapshot.next_rows(table, census.rows.wanted - early), spec, image.rows);
  enter(snapshot.next_waiting(table, census.waiting.wanted), spec, image.waiting);
  EXPECT_EQ(count_of(image.rows), census.rows.all);
}

using Snapshots = DeviceTest;

TEST_P(Snapshots, HoldTheTablesOfTheirMomentWhateverStepsFollow) {
  for (Index seed = 0; seed < effort(device(), 24, 6); ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    Case trial(device(), seed);
    TableRig rig(device(), lone_group(device()), trial.setup);
    const bool tracks_changes = seed % 2 == 0;
    Snapshot snapshot(rig.embeddings(), tracks_changes);
    std::vector<TableImage> read(trial.setup.tables.size());
    while (trial.take_step(rig)) {
      const std::vector<TableImage> then = images_of(rig);
      snapshot.prepare(kPlenty);
      if (!snapshot.knows_changes()) {
        read.assign(read.size(), {});
      }
      const std::vector<Snapshot::TableCensus> censuses = snapshot.take(snapshot.knows_changes());
      trial.take_step(rig);
      for (Index table = 0; table < count_of(read); ++table) {
        read_amid_steps(trial, rig, snapshot, table, censuses[table], read[table]);
      }
      snapshot.rest();
      ASSERT_TRUE(read == then) << "after " << trial.taken << " steps";
    }
  }
}

TEST_P(Snapshots, OfChangesHoldNoOtherRows) {
  TableSetup setup{{sgd_table("item", 2)}, {{0, Reader::Kind::single}}};
  setup.tables[0].evict_after = 1;
  setup.tables[0].evict_every = 3;
  TableRig rig(device(), lone_group(device()), setup);
  Snapshot snapshot(rig.embeddings(), true);
  rig.take({1, tokens_of({1, 2, 3}, {1, 1})});
  rig.take({2, tokens_of({3, 4, 5}, {1, 1})});
  snapshot.prepare(kPlenty);
  EXPECT_EQ(snapshot.take(false).front().rows.wanted, 5);
  snapshot.end_reading();

  rig.take({3, tokens_of({5, 6}, {1, 1})});
  snapshot.prepare(kPlenty);
  const Snapshot::Census census = snapshot.take(true).front().rows;
  EXPECT_THAT(census.removed, ::testing::ElementsAre(1, 2));
  EXPECT_EQ(census.all, 4);
  EXPECT_THAT(snapshot.next_rows(0, census.wanted).ids, ::testing::UnorderedElementsAre(5, 6));
}

SHOAL_ON_EACH_DEVICE(Snapshots);

using DistributedSaves = DeviceTest;

// With too little memory a step waits for the writer, and with none a save does.
TEST_P(DistributedSaves, EachLoadsAsTheTablesWereAtItsStep) {
  for (Index seed = 0; seed < effort(device(), 6, 3); ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    Case trial(device(), seed);
    const ScratchFolder folder;
    TableRig rig(device(), group(), trial.setup);
    const std::array allowances{kPlenty, Index{20'000}, Index{0}};
    const Spellings none;
    Saver saver(rig.embeddings(), {.increments = seed == 4 ? 0 : 3, .memory_bytes = allowances.at(seed % 3)},
                folder.path(), none);
    std::map<Index, std::vector<TableImage>> saved;
    for (Index step = 1; trial.take_step(rig); ++step) {
      if (step % 4 == 0) {
        saver.finish();
        saved[step] = images_of(rig);
        saver.start({step}, {}, Saver::Kind::in_turn);
      }
    }
    saver.finish();
    for (const auto& [step, images] : saved) {
      const std::filesystem::path path = checkpoint::step_folder(folder.path(), step);
      const CheckpointReader reader(path);
      reader.verify();
      EXPECT_EQ(count_of(reader.bases()), seed == 4 ? 0 : (step / 4 - 1) % 4);
      TableRig loaded(device(), group(), trial.setup);
      loaded.load(path);
      EXPECT_TRUE(images_of(loaded) == images) << "step " << step;
    }
    barrier(world().all());
  }
}

SHOAL_ON_EACH_DEVICE(DistributedSaves);

}  // namespace
}  // namespace shoal::testing
