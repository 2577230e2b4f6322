// What is saved comes back.
#include <limits>

#include "io/checkpoint_fixture.h"
#include "shoal/io/hdf5_file.h"

namespace shoal::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::ElementsAre;
using ::testing::ElementsAreArray;
using ::testing::IsEmpty;

using DistributedCheckpoint = CheckpointFixture;

TEST_F(DistributedCheckpoint, StateAndDenseComeFromRankZero) {
  const RunState state{.step = 7,
                       .job = std::string(100'000, '#') + "\xff",
                       .counters = {{"data/epoch", 3}, {"lowest", std::numeric_limits<Index>::min()}},
                       .sums = {{"loss", 0.1}}};
  dense = {{"a.empty", {0, 4}, {}, {}}, {"b.scalar", {}, {2}, {{"v", {3}}}}, dense.front()};
  const fs::path saved = all.rank() == 0 ? write_checkpoint(all, folder, state, dense, {})
                                         : write_checkpoint(all, folder, {}, {}, {});
  EXPECT_EQ(saved, folder / "step-7");

  const CheckpointReader reader(saved);
  EXPECT_EQ(reader.format_version(), 1);
  EXPECT_EQ(reader.saved_ranks(), all.size());
  EXPECT_EQ(reader.state().step, 7);
  EXPECT_EQ(reader.state().job, state.job);
  EXPECT_EQ(reader.state().counters, state.counters);
  EXPECT_EQ(reader.state().sums, state.sums);
  EXPECT_THAT(reader.tables(), IsEmpty());
  const std::vector<DenseRecord> loaded = reader.dense();
  ASSERT_EQ(loaded.size(), dense.size());
  for (std::size_t i = 0; i < dense.size(); ++i) {
    EXPECT_EQ(loaded[i].name, dense[i].name);
    EXPECT_EQ(loaded[i].shape, dense[i].shape);
    EXPECT_EQ(loaded[i].values, dense[i].values);
    EXPECT_EQ(loaded[i].state, dense[i].state);
  }
}

TEST_F(DistributedCheckpoint, ThousandsOfTablesKeepTheirCounters) {
  RunState state;
  for (int table = 0; table < 2000; ++table) {
    for (int figure = 0; figure < 12; ++figure) {
      state.counters[fmt::format("tables.feature_{}.figure_{}", table, figure)] = 12 * table + figure;
    }
  }
  EXPECT_TRUE(CheckpointReader(write_checkpoint(all, folder, state, {}, {})).state().counters ==
              state.counters);
}

TEST_F(DistributedCheckpoint, EveryRowGoesToItsOwnerOnAnyRankCount) {
  const CheckpointReader reader(save(1));
  EXPECT_THAT(reader.tables(), ElementsAre(item_schema()));
  EXPECT_EQ(reader.rows("item"), kIds);
  for (int ranks = 1; ranks <= 5; ++ranks) {
    for (int rank = 0; rank < ranks; ++rank) {
      const auto owned = [&](Id id) {
        return id % ranks == rank;
      };
      EXPECT_THAT(check_rows(reader, item_schema(), 0, owned), ElementsAreArray(ids_of(rank, ranks, kIds)));
    }
  }
  EXPECT_THAT([&] { reader.rows("user"); }, throws_naming("checkpoint.h5", "no table 'user'"));
}

TEST_F(DistributedCheckpoint, RanksAndTablesMayBeEmpty) {
  const std::vector<Id> ids{std::numeric_limits<Id>::min(), -1, 0, std::numeric_limits<Id>::max()};
  const TableSchema empty{.name = "empty", .dim = 2, .has_names = true};
  const CheckpointReader reader(write_checkpoint(
      all, folder, {}, {},
      {make_shard(item_schema(), is_last_rank() ? ids : std::vector<Id>()), make_shard(empty, {})}));
  EXPECT_THAT(reader.tables(), ElementsAre(empty, item_schema()));
  EXPECT_THAT(check_rows(reader, item_schema()), ElementsAreArray(ids));
  EXPECT_THAT(check_rows(reader, empty), IsEmpty());
}

TEST_F(DistributedCheckpoint, ALargeTableMovesInBoundedPieces) {
  constexpr Index kMostRows = 600;  // About 4 MiB.
  const TableSchema schema = item_schema(1000);
  const Id end = 1300 * Id{all.size()};
  const TableShard source = make_shard(schema, ids_of(all.rank(), all.size(), end));
  Index next = 0;
  const TableShard watched{schema, source.rows, [&](Index first, Index count) {
                             EXPECT_EQ(first, next);
                             EXPECT_LE(count, kMostRows);
                             next += count;
                             return source.read(first, count);
                           }};
  const CheckpointReader reader(write_checkpoint(all, folder, {}, {}, {watched}));
  EXPECT_EQ(next, source.rows);

  reader.read_rows(
      "item", [](Id) { return true; },
      [&](const TableRows& rows) { EXPECT_LE(count_of(rows.ids), kMostRows); });
  const auto at_either_end = [&](Id id) {
    return id == 1 || id == end - 2;
  };
  EXPECT_THAT(check_rows(reader, schema, 0, at_either_end), ElementsAre(1, end - 2));
}

TEST_F(DistributedCheckpoint, NamesKeepTheirBytesAndShowAsText) {
  const std::vector<std::string> names{"", "Amélie", "Am\xe9lie", std::string("a\0b", 3), R"(a\x00b)"};
  const TableShard shard{item_schema(), is_last_rank() ? count_of(names) : 0, [&](Index, Index) {
                           TableRows rows = make_rows(item_schema(), ids_of(0, 1, count_of(names)), 0);
                           rows.names = names;
                           return rows;
                         }};
  const fs::path saved = write_checkpoint(all, folder, {}, {}, {shard});

  std::vector<std::string> loaded;
  CheckpointReader(saved).read_rows(
      "item", [](Id) { return true; }, [&](const TableRows& rows) { loaded = rows.names; });
  EXPECT_EQ(loaded, names);
  const hdf5::File manifest = hdf5::File::open(saved / "checkpoint.h5");
  EXPECT_THAT(manifest.open_dataset("/tables/item/names", hdf5::Type::text).read_text(0, count_of(names)),
              ElementsAre("", "Amélie", R"(Am\xe9lie)", R"(a\x00b)", R"(a\x00b)"));
}

TEST_F(DistributedCheckpoint, TheManifestShowsWholeTablesAfterTheRunIsMoved) {
  TableSchema schema = item_schema();
  schema.name = "top.5%b";
  const std::vector<Id> mine = all.rank() == 1 ? std::vector<Id>() : my_ids();
  write_checkpoint(all, folder, {.step = 3, .job = "seed = 1"}, dense, {make_shard(schema, mine)});
  const fs::path moved = scratch.path() / "moved";
  on_rank_zero([&] { fs::rename(run, moved); });

  const hdf5::File manifest = hdf5::File::open(moved / "checkpoints/latest/checkpoint.h5");
  EXPECT_EQ(manifest.text_attribute("/", "job"), "seed = 1");
  EXPECT_THAT(manifest.children("/dense"), ElementsAre("head.weight"));
  EXPECT_THAT(manifest.children("/tables/top.5%b"),
              ElementsAre("counts", "ids", "last_seen", "names", "weights"));

  const Index rows = kIds - (all.size() > 1 ? count_of(ids_of(1, all.size(), kIds)) : 0);
  const auto ids = manifest.open_dataset("/tables/top.5%b/ids", hdf5::Type::i64).read<Id>(0, rows);
  EXPECT_EQ(count_of(std::set<Id>(ids.begin(), ids.end())), rows);
  const TableRows expected = make_rows(schema, ids, 0);
  EXPECT_EQ(manifest.open_dataset("/tables/top.5%b/weights", hdf5::Type::f32).read<float>(0, rows),
            expected.weights);
  EXPECT_EQ(manifest.open_dataset("/optimizer/tables/top.5%b/sum", hdf5::Type::f32).read<float>(0, rows),
            expected.state[1]);
}

TEST_F(DistributedCheckpoint, TheSameStateGivesTheSameBytes) {
  const fs::path first = save(1);
  const fs::path second = save_in(scratch.path() / "other", 1, 0);
  for (const std::string& name : names_in(first)) {
    EXPECT_TRUE(file_bytes(first / name) == file_bytes(second / name)) << name;
  }
}

TEST_F(DistributedCheckpoint, AReaderStaysOnItsStepWhenLatestMoves) {
  save(1, 10);
  const CheckpointReader reader(folder / "latest");
  save(2, 20);
  EXPECT_EQ(count_of(check_rows(reader, item_schema(), 10)), kIds);
}

}  // namespace
}  // namespace shoal::testing
