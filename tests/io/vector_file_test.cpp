#include "shoal/io/vector_file.h"

#include <hdf5.h>
#include <xxhash.h>

#include <cmath>
#include <numeric>

#include "io/checkpoint_fixture.h"
#include "io/text_fixtures.h"
#include "shoal/io/hdf5_handle.h"

namespace shoal::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::ElementsAre;
using ::testing::UnorderedElementsAreArray;

struct Vectors {
  std::vector<Id> ids;
  std::vector<float> weights;
  Index pieces = 0;
};

Vectors load(const fs::path& path, Index dim, const std::string& table = "item") {
  Vectors all;
  read_vectors(path, table, dim, [&](std::span<const Id> ids, std::span<const float> weights) {
    EXPECT_EQ(count_of(weights), count_of(ids) * dim);
    EXPECT_LE(weights.size_bytes(), std::size_t{4} << 20U);
    all.ids.insert(all.ids.end(), ids.begin(), ids.end());
    all.weights.insert(all.weights.end(), weights.begin(), weights.end());
    ++all.pieces;
  });
  return all;
}

auto loading(const fs::path& path, Index dim, const std::string& table = "item") {
  return [=] {
    load(path, dim, table);
  };
}

Id hashed(std::string_view text) {
  return static_cast<Id>(XXH3_64bits(text.data(), text.size()));
}

class VectorText : public ::testing::Test {
 protected:
  fs::path file(std::string_view bytes) const { return scratch.write("vectors.txt", bytes); }
  ScratchFolder scratch;
};

TEST_F(VectorText, EverySpellingGivesTheSameVectors) {
  const std::string plain = "7,0.5,-1,2\ncat,3,0,0.25\n";
  const std::vector<std::string> spellings{plain,
                                           gzip(plain),
                                           xz(plain),
                                           zstd(plain),
                                           "7\t0.5\t-1\t2\ncat\t3\t0\t0.25",
                                           "7  0.5 -1   2\ncat 3 0 0.25\n",
                                           "2 3\n7 0.5 -1 2 \ncat 3 0 0.25 \n",
                                           "2 3\n7\t0.5\t-1\t2\ncat\t3\t0\t0.25\n",
                                           "item,x,y,z\n" + plain,
                                           ",0,1,2\n" + plain,
                                           "movieId,1,2,3\n" + plain,
                                           "\"V1\" \"V2\" \"V3\"\n\"7\" 0.5 -1 2\n\"cat\" 3 0 0.25\n",
                                           "\ufeff7.0, 5e-1, -1.0, +2,\r\n\r\ncat, 3, 1e-60, .25,\r\n"};
  for (const std::string& spelling : spellings) {
    SCOPED_TRACE(spelling);
    const Vectors vectors = load(file(spelling), 3);
    EXPECT_THAT(vectors.ids, ElementsAre(7, hashed("cat")));
    EXPECT_THAT(vectors.weights, ElementsAre(0.5, -1, 2, 3, 0, 0.25));
  }
}

TEST_F(VectorText, PunctuationIsAWordLikeAnyOther) {
  EXPECT_THAT(load(file("the 1 2\n, 3 4\n007 5 6\n\" 7 8\nof 1 1\n\"a 2 2\nb\" 3 3\n"), 2).ids,
              ElementsAre(hashed("the"), hashed(","), hashed("007"), hashed("\""), hashed("of"),
                          hashed("\"a"), hashed("b\"")));
}

TEST_F(VectorText, AFirstVectorIsNotTakenForAHeader) {
  EXPECT_THAT(load(file("2,1\n3,4\n"), 1).ids, ElementsAre(2, 3));
  EXPECT_THAT(load(file("2 5\n3 4\n"), 1).ids, ElementsAre(2, 3));
  EXPECT_THAT(load(file("a,0,1\nb,1,0\n"), 2).ids, ElementsAre(hashed("a"), hashed("b")));
  EXPECT_THAT(load(file("5,0,1,2\n"), 3).ids, ElementsAre(5));
  EXPECT_THAT(loading(file("a,0,1,2\nb,2,1,0\n"), 3), throws_naming("line 1", "may be a header"));
  EXPECT_THAT(loading(file("a,NA,NA\nb,1,0\n"), 2), throws_naming("line 1", "\"NA\""));
}

TEST_F(VectorText, MistakesNameTheirLine) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"1,1,2\n\n2,1\n", "line 3: expected an id and 2 numbers"},
      {"1,1,2,3\n", "line 1: expected an id and 2 numbers"},
      {"1,1,2\n,1,2\n", "line 2: the id is empty"},
      {"1,1,2\n2,,2\n", "line 2, column 2: \"\" is not a number"},
      {"1,1,2\n2,1,2x\n", "line 2, column 3: \"2x\" is not a number"},
      {"a,nan,inf\n", "line 1, column 2: \"nan\" is not finite"},
      {"1,1,1e39\n", "line 1, column 3: \"1e39\" is not finite"},
      {"1 3\na 1 2 3\n", "line 1: the vectors are said to have 3 numbers, but dim is 2"},
      {"3 2\na 1 2\nb 3 4\n", "announces 3 vectors, but 2 follow"},
      {"", "has no vectors"},
      {"id,x,y\n", "has no vectors"}};
  for (const auto& [text, message] : cases) {
    EXPECT_THAT(loading(file(text), 2), throws_naming("vectors.txt", message));
  }
  EXPECT_THAT(loading(scratch.path() / "absent.csv", 2), throws_naming("absent.csv", "No such file"));
}

TEST_F(VectorText, ALongFileComesInPieces) {
  std::vector<Id> ids(70'000);
  std::iota(ids.begin(), ids.end(), -5);
  std::string text;
  for (const Id id : ids) {
    text += fmt::format("{0},{0}\n", id);
  }
  const Vectors vectors = load(file(text), 1);
  EXPECT_GT(vectors.pieces, 1);
  EXPECT_TRUE(vectors.ids == ids);
  EXPECT_TRUE(vectors.weights == std::vector<float>(ids.begin(), ids.end()));
}

// Writes with the library itself, in the types and layouts that h5py chooses.
class VectorHdf5 : public ::testing::Test {
 protected:
  void SetUp() override {
    hdf5::prepare_library();
    H5Fclose(H5Fcreate(path.c_str(), H5F_ACC_EXCL, H5P_DEFAULT, H5P_DEFAULT));
  }

  // Replaces the dataset. `values` are the bytes of `type`.
  template <class Values>
  void put(const char* name, hid_t type, const std::vector<hsize_t>& shape, const Values& values,
           hid_t layout = H5P_DEFAULT) const {
    const hdf5::Handle file(H5Fopen(path.c_str(), H5F_ACC_RDWR, H5P_DEFAULT), H5Fclose);
    H5Ldelete(file.id(), name, H5P_DEFAULT);
    const hdf5::Handle space(H5Screate_simple(static_cast<int>(shape.size()), shape.data(), nullptr),
                             H5Sclose);
    const hdf5::Handle dataset(
        H5Dcreate2(file.id(), name, type, space.id(), H5P_DEFAULT, layout, H5P_DEFAULT), H5Dclose);
    ASSERT_GE(
        H5Dwrite(dataset.id(), type, H5S_ALL, H5S_ALL, H5P_DEFAULT, static_cast<const void*>(values.data())),
        0);
  }

  void put_two_vectors() const {
    put("ids", H5T_NATIVE_INT32, {2}, std::vector<std::int32_t>{7, -1});
    put("weights", H5T_NATIVE_FLOAT, {2, 2}, std::vector<float>{1, 2, 3, 4});
  }

  static hdf5::Handle text_type(std::size_t size, H5T_cset_t encoding) {
    hdf5::Handle type(H5Tcopy(H5T_C_S1), H5Tclose);
    H5Tset_size(type.id(), size);
    H5Tset_cset(type.id(), encoding);
    H5Tset_strpad(type.id(), H5T_STR_NULLPAD);
    return type;
  }

  ScratchFolder scratch;
  fs::path path = scratch.path() / "vectors.hdf5";
};

TEST_F(VectorHdf5, IdsMayBeAnyIntegersOrStrings) {
  put_two_vectors();
  EXPECT_THAT(load(path, 2).ids, ElementsAre(7, -1));
  put("ids", H5T_NATIVE_UINT64, {2}, std::vector<std::uint64_t>{7, UINT64_MAX});
  EXPECT_THAT(load(path, 2).ids, ElementsAre(7, hashed("18446744073709551615")));
  for (const H5T_cset_t encoding : {H5T_CSET_ASCII, H5T_CSET_UTF8}) {
    put("ids", text_type(H5T_VARIABLE, encoding).id(), {2}, std::vector<const char*>{"7", "Amélie"});
    EXPECT_THAT(load(path, 2).ids, ElementsAre(7, hashed("Amélie")));
    put("ids", text_type(3, encoding).id(), {2}, std::vector<char>{'7', 0, 0, 'c', 'a', 't'});
    EXPECT_THAT(load(path, 2).ids, ElementsAre(7, hashed("cat")));
  }
}

TEST_F(VectorHdf5, WeightsMayBeHalves) {
  const hdf5::Handle half(H5Tcopy(H5T_IEEE_F32LE), H5Tclose);
  H5Tset_fields(half.id(), 15, 10, 5, 0, 10);
  H5Tset_size(half.id(), 2);
  H5Tset_ebias(half.id(), 15);
  put_two_vectors();
  put("weights", half.id(), {2, 2}, std::vector<std::uint16_t>{0x3c00, 0xc100, 0, 1});
  EXPECT_THAT(load(path, 2).weights, ElementsAre(1, -2.5, 0, 0x1p-24));
}

TEST_F(VectorHdf5, CompressedDoublesComeInPieces) {
  constexpr hsize_t kRows = 1100;
  constexpr hsize_t kDim = 1000;
  std::vector<Id> ids(kRows);
  std::vector<double> weights(kRows * kDim);
  std::iota(ids.begin(), ids.end(), 0);
  std::iota(weights.begin(), weights.end(), 0.5);
  const hdf5::Handle layout(H5Pcreate(H5P_DATASET_CREATE), H5Pclose);
  const std::vector<hsize_t> chunk{300, 64};
  H5Pset_chunk(layout.id(), 2, chunk.data());
  H5Pset_deflate(layout.id(), 1);
  put("ids", H5T_NATIVE_INT64, {kRows}, ids);
  put("weights", H5T_NATIVE_DOUBLE, {kRows, kDim}, weights, layout.id());

  const Vectors vectors = load(path, kDim);
  EXPECT_GT(vectors.pieces, 1);
  EXPECT_EQ(vectors.ids, ids);
  EXPECT_TRUE(vectors.weights == std::vector<float>(weights.begin(), weights.end()));

  weights.back() = NAN;
  put("weights", H5T_NATIVE_DOUBLE, {kRows, kDim}, weights);
  EXPECT_THAT(loading(path, kDim), throws_naming(path.string(), "weights[1099, 999] is not finite"));
}

TEST_F(VectorHdf5, MistakesAreNamed) {
  EXPECT_THAT(loading(path, 2), throws_naming(path.string(), "'ids' and 'weights'"));
  put_two_vectors();
  EXPECT_THAT(loading(path, 3), throws_naming(path.string(), "[2, 2]", "dim is 3"));
  put("weights", H5T_NATIVE_DOUBLE, {2, 2}, std::vector<double>{1, 2, 1e300, 4});
  EXPECT_THAT(loading(path, 2), throws_naming("weights[1, 0] is not finite"));
  put("weights", H5T_NATIVE_INT32, {2, 2}, std::vector<std::int32_t>{1, 2, 3, 4});
  EXPECT_THAT(loading(path, 2), throws_naming("weights must be floats"));

  put_two_vectors();
  put("ids", text_type(H5T_VARIABLE, H5T_CSET_UTF8).id(), {2}, std::vector<const char*>{"a", ""});
  EXPECT_THAT(loading(path, 2), throws_naming(path.string(), "ids[1] is empty"));
  put("ids", H5T_NATIVE_FLOAT, {2}, std::vector<float>{1, 2});
  EXPECT_THAT(loading(path, 2), throws_naming("integers or strings"));
  put("ids", H5T_NATIVE_INT64, {3}, std::vector<Id>{1, 2, 3});
  EXPECT_THAT(loading(path, 2), throws_naming("[2, 2]", "3 ids"));
  put("ids", H5T_NATIVE_INT64, {0}, std::vector<Id>{1});
  EXPECT_THAT(loading(path, 2), throws_naming("has no vectors"));
}

using DistributedVectorCheckpoint = CheckpointFixture;

TEST_F(DistributedVectorCheckpoint, TheOnlyTableServesUnderAnyName) {
  const fs::path saved = save(1);
  for (const fs::path& path : {run, saved, folder / "latest/checkpoint.h5"}) {
    const Vectors vectors = load(path, 3, "product");
    EXPECT_THAT(vectors.ids, UnorderedElementsAreArray(ids_of(0, 1, kIds)));
    EXPECT_EQ(vectors.weights, make_rows(item_schema(), vectors.ids, 0).weights);
  }
  EXPECT_THAT(loading(run, 4), throws_naming("step-1", "table 'item'", "dim is 4"));
  EXPECT_THAT(loading(saved / last_shard(1), 3), throws_naming("name its folder"));
}

TEST_F(DistributedVectorCheckpoint, OneOfSeveralTablesIsChosenByName) {
  EXPECT_THAT(loading(scratch.path(), 2), throws_naming("no checkpoint"));
  const TableSchema user{.name = "user", .dim = 2};
  write_checkpoint(all, folder, {}, {}, {make_shard(item_schema(), {}), make_shard(user, my_ids())});
  EXPECT_EQ(count_of(load(run, 2, "user").ids), kIds);
  EXPECT_THAT(loading(run, 3, "item"), throws_naming("table 'item' has no vectors"));
  EXPECT_THAT(loading(run, 2, "product"), throws_naming("no table 'product'", "[item, user]"));
}

}  // namespace
}  // namespace shoal::testing
