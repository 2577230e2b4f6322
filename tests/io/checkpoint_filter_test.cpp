// The count filter's state in a checkpoint: waiting ids and the sketch.
#include "io/checkpoint_fixture.h"
#include "shoal/io/hdf5_file.h"

namespace shoal::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::ElementsAre;
using ::testing::ElementsAreArray;
using ::testing::IsEmpty;
using ::testing::UnorderedElementsAreArray;
using Words = std::vector<std::uint32_t>;

constexpr Index kMostPieceBytes = Index{4} << 20U;
constexpr Index kBytesOfAWaitingId = 24;
constexpr Index kBytesOfAWord = 4;

WaitingIds make_waiting(std::span<const Id> ids, int seed = 0) {
  WaitingIds waiting{.ids = {ids.begin(), ids.end()}};
  for (const Id id : ids) {
    waiting.counts.push_back(7001 - id + seed);
    waiting.last_seen.push_back(9001 - 3 * id);
  }
  return waiting;
}

Words make_words(Index first, Index count, int seed = 0) {
  Words words;
  for (Index word = first; word < first + count; ++word) {
    words.push_back(static_cast<std::uint32_t>((word + seed + 1) * 2654435761));
  }
  return words;
}

// Negative, so that they differ from the admitted ids.
std::vector<Id> waiting_ids_of(int rank, int ranks, Id end) {
  std::vector<Id> ids = ids_of(rank, ranks, end);
  for (Id& id : ids) {
    id = -1 - id;
  }
  return ids;
}

// Checks every value of the wanted ids, and returns them.
std::vector<Id> check_waiting(
    const CheckpointReader& reader, const std::string& table,
    const std::function<bool(Id)>& wanted = [](Id) { return true; }) {
  std::vector<Id> ids;
  reader.read_waiting(table, wanted, [&](const WaitingIds& piece) {
    const WaitingIds expected = make_waiting(piece.ids);
    EXPECT_LE(count_of(piece.ids) * kBytesOfAWaitingId, kMostPieceBytes);
    EXPECT_EQ(piece.counts, expected.counts);
    EXPECT_EQ(piece.last_seen, expected.last_seen);
    ids.insert(ids.end(), piece.ids.begin(), piece.ids.end());
  });
  return ids;
}

Words load_sketch(const CheckpointReader& reader, const std::string& table) {
  Words sketch;
  reader.read_sketch(table, [&](Index first, std::span<const std::uint32_t> words) {
    EXPECT_EQ(first, count_of(sketch));
    EXPECT_LE(count_of(words) * kBytesOfAWord, kMostPieceBytes);
    sketch.insert(sketch.end(), words.begin(), words.end());
  });
  return sketch;
}

class DistributedCheckpointFilter : public CheckpointFixture {
 protected:
  static constexpr Id kWaiting = 30;
  static constexpr Index kWords = 50;

  TableShard filtered(const std::vector<Id>& waiting, Index words) const {
    TableShard shard = make_shard(item_schema(), my_ids());
    shard.schema.has_waiting = true;
    shard.schema.sketch_words = words;
    shard.waiting = count_of(waiting);
    shard.read_waiting = [=](Index first, Index count) {
      EXPECT_LE(count * kBytesOfAWaitingId, kMostPieceBytes);
      return make_waiting(std::span(waiting).subspan(first, count));
    };
    shard.read_sketch = [this](Index first, Index count) {
      EXPECT_EQ(all.rank(), 0);
      EXPECT_LE(count * kBytesOfAWord, kMostPieceBytes);
      return make_words(first, count);
    };
    return shard;
  }

  fs::path save_tables(const std::vector<TableShard>& tables) {
    return write_checkpoint(all, folder, {.step = 5}, dense, tables);
  }

  auto saving() {
    return [this] {
      save_tables({table});
    };
  }

  std::vector<Id> mine = waiting_ids_of(all.rank(), all.size(), kWaiting);
  TableShard table = filtered(mine, kWords);
};

TEST_F(DistributedCheckpointFilter, WaitingIdsGoToTheirOwnersOnAnyRankCount) {
  const CheckpointReader reader(save_tables({table}));
  EXPECT_THAT(reader.tables(), ElementsAre(table.schema));
  EXPECT_EQ(reader.waiting("item"), kWaiting);
  EXPECT_EQ(count_of(check_rows(reader, table.schema)), kIds);
  EXPECT_EQ(load_sketch(reader, "item"), make_words(0, kWords));
  for (int ranks = 1; ranks <= 5; ++ranks) {
    for (int rank = 0; rank < ranks; ++rank) {
      const auto owned = [&](Id id) {
        return (-1 - id) % ranks == rank;
      };
      EXPECT_THAT(check_waiting(reader, "item", owned),
                  UnorderedElementsAreArray(waiting_ids_of(rank, ranks, kWaiting)));
    }
  }
}

TEST_F(DistributedCheckpointFilter, OnlyACheckpointWithAFilterIsVersionTwo) {
  table = filtered({}, 0);
  EXPECT_EQ(CheckpointReader(save_tables({table})).format_version(), 2);
  table.schema.has_waiting = false;
  EXPECT_EQ(CheckpointReader(save(6)).format_version(), 1);
  table.schema.sketch_words = kWords;
  const CheckpointReader reader(write_checkpoint(all, folder, {.step = 7}, {}, {table}));
  EXPECT_EQ(reader.format_version(), 2);
  EXPECT_EQ(load_sketch(reader, "item"), make_words(0, kWords));
}

TEST_F(DistributedCheckpointFilter, RanksAndTablesMayHaveNothingWaiting) {
  const TableSchema plain{.name = "plain", .dim = 2};
  const std::vector<Id> ids = waiting_ids_of(0, 1, kWaiting);
  const CheckpointReader reader(
      save_tables({make_shard(plain, my_ids()), filtered(is_last_rank() ? ids : std::vector<Id>(), 0)}));
  EXPECT_THAT(check_waiting(reader, "item"), ElementsAreArray(ids));
  EXPECT_THAT(load_sketch(reader, "item"), IsEmpty());
  EXPECT_EQ(reader.tables().back(), plain);
  EXPECT_EQ(reader.waiting("plain"), 0);
  EXPECT_THAT(check_waiting(reader, "plain"), IsEmpty());
  EXPECT_THAT([&] { reader.waiting("user"); }, throws_naming("no table 'user'"));
}

TEST_F(DistributedCheckpointFilter, ALargeFilterMovesInBoundedPieces) {
  constexpr Index kManyWords = 1'200'000;
  const std::vector<Id> ids = waiting_ids_of(0, 1, 200'000);
  const CheckpointReader reader(
      save_tables({filtered(is_last_rank() ? ids : std::vector<Id>(), kManyWords)}));
  EXPECT_TRUE(check_waiting(reader, "item") == ids);
  EXPECT_TRUE(load_sketch(reader, "item") == make_words(0, kManyWords));
}

TEST_F(DistributedCheckpointFilter, TheManifestShowsWaitingIdsApartFromTheRows) {
  const hdf5::File manifest = hdf5::File::open(save_tables({table}) / "checkpoint.h5");
  EXPECT_THAT(manifest.children("/tables/item"),
              ElementsAre("counts", "ids", "last_seen", "names", "weights"));
  EXPECT_EQ(manifest.open_dataset("/tables/item/ids", hdf5::Type::i64).rows(), kIds);

  const auto column = [&](const std::string& name) {
    return manifest.open_dataset("/waiting/item/" + name, hdf5::Type::i64).read<Id>(0, kWaiting);
  };
  EXPECT_THAT(column("ids"), UnorderedElementsAreArray(waiting_ids_of(0, 1, kWaiting)));
  EXPECT_EQ(column("counts"), make_waiting(column("ids")).counts);
  EXPECT_EQ(manifest.open_dataset("/sketches/item", hdf5::Type::u32).read<std::uint32_t>(0, kWords),
            make_words(0, kWords));
}

TEST_F(DistributedCheckpointFilter, DamagedCountsAreNeverPassedOn) {
  const fs::path saved = save_tables({table});
  const fs::path shard = saved / last_shard(5);
  const std::vector<Id> damaged = waiting_ids_of(all.size() - 1, all.size(), kWaiting);
  on_rank_zero([&] { flip_a_bit(shard, make_waiting(damaged).counts); });
  const CheckpointReader reader(saved);
  const auto load = [&] {
    reader.read_waiting(
        "item", [&](Id id) { return id == damaged[0]; }, [](const WaitingIds&) { ADD_FAILURE(); });
  };
  EXPECT_THAT(load, throws_naming(shard.string(), "/waiting/item/counts", "checksum"));
  EXPECT_THAT([&] { reader.verify(); }, throws_naming(shard.string(), "/waiting/item/counts"));
}

TEST_F(DistributedCheckpointFilter, ADamagedSketchIsNeverPassedOn) {
  const fs::path saved = save_tables({table});
  on_rank_zero([&] { flip_a_bit(saved / "step-5-rank-0.h5", make_words(0, kWords)); });
  const CheckpointReader reader(saved);
  const auto load = [&] {
    reader.read_sketch("item", [](Index, std::span<const std::uint32_t>) { ADD_FAILURE(); });
  };
  EXPECT_THAT(load, throws_naming("step-5-rank-0.h5", "/sketches/item", "checksum"));
  EXPECT_THAT([&] { reader.verify(); }, throws_naming("/sketches/item"));
}

TEST_F(DistributedCheckpointFilter, AShardWithTheSameRowsButAnotherFilterIsRefused) {
  const fs::path saved = save_tables({table});
  TableShard other_counts = table;
  other_counts.read_waiting = [&](Index, Index) {
    return make_waiting(mine, 1);
  };
  TableShard other_sketch = table;
  other_sketch.read_sketch = [](Index first, Index count) {
    return make_words(first, count, 1);
  };
  for (const TableShard& other : {other_counts, other_sketch}) {
    const fs::path source = write_checkpoint(all, scratch.path() / "other", {.step = 5}, dense, {other});
    const std::string shard = "step-5-rank-0.h5";
    on_rank_zero([&] { fs::copy_file(source / shard, saved / shard, fs::copy_options::overwrite_existing); });
    EXPECT_THAT([&] { const CheckpointReader reader(saved); },
                throws_naming(shard, "table 'item'", "another checkpoint"));
  }
}

TEST_F(DistributedCheckpointFilter, PiecesOfTheWrongLengthAreNotSaved) {
  table.read_sketch = [](Index first, Index count) {
    return make_words(first, count - 1);
  };
  EXPECT_THAT(saving(), throws_naming<Error>("table 'item'", "/sketches/item"));
  table.read_waiting = [&](Index, Index) {
    return WaitingIds{.ids = mine, .counts = mine};
  };
  EXPECT_THAT(saving(), throws_naming<Error>("table 'item'", "/waiting/item/last_seen"));
}

TEST_F(DistributedCheckpointFilter, WaitingIdsThatTheSchemaLacksAreNotDroppedInSilence) {
  table.schema.has_waiting = false;
  EXPECT_THAT(saving(), throws_naming<Error>("table 'item'", "waiting ids"));
}

TEST_F(DistributedCheckpointFilter, RanksMustAgreeOnTheFilter) {
  if (all.size() == 1) {
    GTEST_SKIP() << "needs two ranks";
  }
  table.schema.sketch_words += is_last_rank() ? 1 : 0;
  EXPECT_THAT(saving(), throws_naming<Error>("sketch of 51", "differ"));
}

}  // namespace
}  // namespace shoal::testing
