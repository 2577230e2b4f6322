// Pins the format: these files are built from docs/checkpoints.md alone, with none of the writer's
// code. If a change breaks this test, it also breaks the checkpoints that users have.
#include <xxhash.h>

#include "io/checkpoint_fixture.h"
#include "shoal/io/hdf5_file.h"

namespace shoal::testing {
namespace {

namespace fs = std::filesystem;
using namespace std::string_view_literals;
using ::testing::ElementsAre;
using ::testing::Pair;
using Floats = std::vector<float>;
using Integers = std::vector<std::int64_t>;
using Words = std::vector<std::uint32_t>;
using Hashes = std::vector<std::uint64_t>;

template <class T>
std::uint64_t xxh3(const std::vector<T>& values) {
  return XXH3_64bits(values.data(), values.size() * sizeof(T));
}

std::vector<char> bytes(std::string_view text) {
  return {text.begin(), text.end()};
}

template <class T>
void put(hdf5::File& file, const std::string& path, const hdf5::Shape& shape, const std::vector<T>& values) {
  file.create_dataset(path, hdf5::type_of<T>(), shape).template write<T>(0, values);
}

template <class T>
void put_checked(hdf5::File& file, const std::string& path, const hdf5::Shape& shape,
                 const std::vector<T>& values) {
  put(file, path, shape, values);
  file.set_attribute(path, "checksum", xxh3(values));
}

// The checksums of three waiting ids in two blocks, and of a sketch of three words in two blocks.
Hashes waiting_checksums() {
  return {xxh3(Integers{4, -5}), xxh3(Integers{1, 2}), xxh3(Integers{3, 8}),
          xxh3(Integers{6}),     xxh3(Integers{1}),    xxh3(Integers{12})};
}
Hashes sketch_checksums() {
  return {xxh3(Words{0, 0xffffffff}), xxh3(Words{2})};
}

// Step 12 from two ranks: rank 0 has three rows in two blocks, and rank 1 has none. In version 2, rank 1 has
// the waiting ids.
class CheckpointFormat : public ::testing::Test {
 protected:
  hdf5::File create(const std::string& name) const {
    hdf5::File file = hdf5::File::create(folder / name);
    file.set_attribute<Index>("/", "format_version", version);
    file.set_attribute<Index>("/", "step", 12);
    file.set_attribute<Index>("/", "ranks", 2);
    return file;
  }

  std::uint64_t build_full_shard() const {
    hdf5::File file = create("step-12-rank-0.h5");
    file.set_attribute<Index>("/", "rank", 0);
    put(file, "/tables/item/ids", {3}, Integers{7, -1, 0});
    put(file, "/tables/item/counts", {3}, Integers{10, 20, 30});
    put(file, "/tables/item/last_seen", {3}, Integers{12, 11, 9});
    put(file, "/tables/item/weights", {3, 2}, Floats{1, 2, 3, 4, 5, 6});
    put(file, "/optimizer/tables/item/sum", {count_of(sums), 1}, sums);
    const auto first_names = bytes("\1\0\0\0\0\0\0\0x\0\0\0\0\0\0\0\0"sv);
    const auto second_names = bytes("\2\0\0\0\0\0\0\0y\xff"sv);
    put(file, "/index/tables/item/names/0", {17}, first_names);
    put(file, "/index/tables/item/names/1", {10}, second_names);
    const Hashes checksums{
        xxh3(Integers{7, -1}),    xxh3(Integers{10, 20}), xxh3(Integers{12, 11}),
        xxh3(Floats{1, 2, 3, 4}), xxh3(Floats{7, 8}),     xxh3(first_names),  // End of block 0.
        xxh3(Integers{0}),        xxh3(Integers{30}),     xxh3(Integers{9}),
        xxh3(Floats{5, 6}),       xxh3(Floats{9}),        xxh3(second_names)};
    put(file, "/index/tables/item/checksums", {2, 6}, checksums);
    if (version == 2) {
      put(file, "/waiting/item/ids", {0}, Integers{});
      put(file, "/waiting/item/counts", {0}, Integers{});
      put(file, "/waiting/item/last_seen", {0}, Integers{});
      put(file, "/index/tables/item/waiting/checksums", {0, 3}, Hashes{});
      put(file, "/sketches/item", {3}, Words{0, 0xffffffff, 2});
      put(file, "/index/tables/item/sketch/checksums", {2, 1}, sketch_checksums());
    }
    file.commit();
    return xxh3(checksums);
  }

  std::uint64_t build_empty_shard() const {
    hdf5::File file = create("step-12-rank-1.h5");
    file.set_attribute<Index>("/", "rank", 1);
    put(file, "/tables/item/ids", {0}, Integers{});
    put(file, "/tables/item/counts", {0}, Integers{});
    put(file, "/tables/item/last_seen", {0}, Integers{});
    put(file, "/tables/item/weights", {0, 2}, Floats{});
    put(file, "/optimizer/tables/item/sum", {0, 1}, Floats{});
    put(file, "/index/tables/item/checksums", {0, 6}, Hashes{});
    if (version == 2) {
      put(file, "/waiting/item/ids", {3}, Integers{4, -5, 6});
      put(file, "/waiting/item/counts", {3}, Integers{1, 2, 1});
      put(file, "/waiting/item/last_seen", {3}, Integers{3, 8, 12});
      put(file, "/index/tables/item/waiting/checksums", {2, 3}, waiting_checksums());
      put(file, "/sketches/item", {0}, Words{});
      put(file, "/index/tables/item/sketch/checksums", {0, 1}, Hashes{});
    }
    file.commit();
    return 0x2D06800538D394C2;  // XXH3-64 of no bytes.
  }

  void describe_count_filter(hdf5::File& file) const {
    const std::uint64_t empty = xxh3(Hashes{});
    file.set_attribute<Index>("/index/tables/item", "has_waiting", 1);
    file.set_attribute<Index>("/index/tables/item", "sketch_words", sketch_words);
    put_checked(file, "/index/tables/item/waiting/rows", {2}, Integers{0, 3});
    put_checked(file, "/index/tables/item/waiting/fingerprints", {2},
                Hashes{empty, xxh3(waiting_checksums())});
    file.set_attribute<Index>("/index/tables/item/waiting", "block_rows", 2);
    put_checked(file, "/index/tables/item/sketch/rows", {2}, Integers{3, 0});
    put_checked(file, "/index/tables/item/sketch/fingerprints", {2}, Hashes{xxh3(sketch_checksums()), empty});
    file.set_attribute<Index>("/index/tables/item/sketch", "block_rows", 2);
  }

  void build() const {
    fs::create_directory(folder);
    hdf5::File file = create("checkpoint.h5");
    put_checked(file, "/run/job", {8}, bytes("seed = 1"));
    file.create_group("/run/counters");
    file.set_attribute<Index>("/run/counters", "epoch", 2);
    file.create_group("/run/sums");
    file.set_attribute("/run/sums", "loss", 0.25);
    put_checked(file, "/dense/head.weight", {1, 2}, Floats{0.5, -0.5});
    put_checked(file, "/optimizer/dense/head.weight/m", {1, 2}, Floats{3, 4});
    file.create_group("/index/tables/item/state");
    file.set_attribute<Index>("/index/tables/item", "dim", 2);
    file.set_attribute<Index>("/index/tables/item", "has_names", 1);
    file.set_attribute<Index>("/index/tables/item", "block_rows", 2);
    file.set_attribute<Index>("/index/tables/item/state", "sum", 1);
    put_checked(file, "/index/tables/item/rows", {2}, Integers{3, 0});
    put_checked(file, "/index/tables/item/fingerprints", {2},
                Hashes{build_full_shard(), build_empty_shard()});
    if (version == 2) {
      describe_count_filter(file);
    }
    put(file, "/added/by/a/later/release", {1}, Floats{1});
    file.commit();
  }

  ScratchFolder scratch;
  fs::path folder = fs::canonical(scratch.path()) / "step-12";
  Index version = 1;
  Index sketch_words = 3;
  Floats sums{7, 8, 9};
};

TEST_F(CheckpointFormat, VersionOneIsRead) {
  build();
  const CheckpointReader reader(folder);
  reader.verify();
  EXPECT_EQ(reader.format_version(), 1);
  EXPECT_EQ(reader.saved_ranks(), 2);
  EXPECT_EQ(reader.state().step, 12);
  EXPECT_EQ(reader.state().job, "seed = 1");
  EXPECT_THAT(reader.state().counters, ElementsAre(Pair("epoch", 2)));
  EXPECT_THAT(reader.state().sums, ElementsAre(Pair("loss", 0.25)));

  const std::vector<DenseRecord> dense = reader.dense();
  ASSERT_EQ(dense.size(), 1);
  EXPECT_EQ(dense[0].name, "head.weight");
  EXPECT_THAT(dense[0].shape, ElementsAre(1, 2));
  EXPECT_THAT(dense[0].values, ElementsAre(0.5, -0.5));
  EXPECT_THAT(dense[0].state, ElementsAre(Pair("m", Floats{3, 4})));

  EXPECT_THAT(reader.tables(), ElementsAre(TableSchema{"item", 2, {{"sum", 1}}, true}));
  std::vector<TableRows> blocks;
  reader.read_rows("item", [](Id) { return true; }, [&](const TableRows& rows) { blocks.push_back(rows); });
  ASSERT_EQ(blocks.size(), 2);
  EXPECT_THAT(blocks[0].ids, ElementsAre(7, -1));
  EXPECT_THAT(blocks[0].counts, ElementsAre(10, 20));
  EXPECT_THAT(blocks[0].last_seen, ElementsAre(12, 11));
  EXPECT_THAT(blocks[0].names, ElementsAre("x", ""));
  EXPECT_THAT(blocks[1].weights, ElementsAre(5, 6));
  EXPECT_THAT(blocks[1].state, ElementsAre(Floats{9}));
  EXPECT_THAT(blocks[1].names, ElementsAre("y\xff"));
}

TEST_F(CheckpointFormat, VersionTwoIsRead) {
  version = 2;
  build();
  const CheckpointReader reader(folder);
  reader.verify();
  EXPECT_THAT(reader.tables(), ElementsAre(TableSchema{"item", 2, {{"sum", 1}}, true, true, 3}));
  EXPECT_EQ(reader.rows("item"), 3);

  std::vector<WaitingIds> blocks;
  reader.read_waiting("item", [](Id) { return true; }, [&](const WaitingIds& ids) { blocks.push_back(ids); });
  ASSERT_EQ(blocks.size(), 2);
  EXPECT_THAT(blocks[0].ids, ElementsAre(4, -5));
  EXPECT_THAT(blocks[0].counts, ElementsAre(1, 2));
  EXPECT_THAT(blocks[1].last_seen, ElementsAre(12));

  std::map<Index, Words> sketch;
  reader.read_sketch("item", [&](Index first, std::span<const std::uint32_t> words) {
    sketch[first].assign(words.begin(), words.end());
  });
  EXPECT_THAT(sketch, ElementsAre(Pair(0, Words{0, 0xffffffff}), Pair(2, Words{2})));
}

TEST_F(CheckpointFormat, ASketchOfAnotherSizeThanStatedIsRefused) {
  version = 2;
  sketch_words = 2;
  build();
  EXPECT_THAT([&] { const CheckpointReader reader(folder); },
              throws_naming("checkpoint.h5", "sketch of table 'item'", "2 words"));
}

TEST_F(CheckpointFormat, OptimizerStateForFewerIdsIsRefused) {
  sums.pop_back();
  build();
  EXPECT_THAT([&] { const CheckpointReader reader(folder); },
              throws_naming("step-12-rank-0.h5", "/tables/item/sum", "[2, 1]", "[3, 1]"));
}

TEST_F(CheckpointFormat, OptimizerStateFromAnotherMomentIsRefused) {
  sums = {8, 7, 9};
  build();
  EXPECT_THAT([&] { CheckpointReader(folder).verify(); }, throws_naming("step-12-rank-0.h5", "table 'item'"));
}

TEST_F(CheckpointFormat, ANewerVersionIsRefusedAndNotPassedOverForAnOlderStep) {
  version = 4;
  build();
  write_checkpoint(world().all(), scratch.path(), {.step = 3}, {}, {});
  fs::remove(scratch.path() / "latest");
  EXPECT_THAT([&] { const CheckpointReader reader(find_checkpoint(scratch.path())); },
              throws_naming("step-12/checkpoint.h5", "format_version is 4", "newer Shoal"));
}

}  // namespace
}  // namespace shoal::testing
