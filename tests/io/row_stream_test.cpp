#include <gmock/gmock.h>

#include <numeric>
#include <set>

#include "io/row_fixtures.h"
#include "io/text_fixtures.h"
#include "shoal/io/stream/batch_stream.h"
#include "support/refusal.h"
#include "support/scratch_folder.h"

namespace shoal::testing {
namespace {

using ::testing::HasSubstr;
using Position = BatchCursor::Position;
using Type = ColumnSpec::Type;

std::vector<Id> ascending(Index count) {
  std::vector<Id> ids(count);
  std::iota(ids.begin(), ids.end(), 0);
  return ids;
}

std::vector<Id> sorted(std::vector<Id> ids) {
  std::ranges::sort(ids);
  return ids;
}

// The rows of an epoch before its windows are shuffled, and how many of them each rank decodes.
std::vector<Id> block_order(const std::vector<Stretch>& stretches, Index window, Index epoch, Index most,
                            std::vector<Index>& loads) {
  BlockOrder order(stretches, Shuffle{window, RandomKey(1)}, static_cast<int>(loads.size()));
  order.begin_epoch(epoch);
  std::vector<Id> rows;
  while (count_of(rows) < stretches.back().rows.end) {
    const BlockOrder::Slice slice = order.next(most);
    loads[slice.rank] += slice.rows.size();
    for (Index row = slice.rows.begin; row < slice.rows.end; ++row) {
      rows.push_back(row);
    }
  }
  return rows;
}

TEST(BlockOrders, TakeEachRowOnceWhateverTheRanksAndShareThemOut) {
  const std::vector<Stretch> stretches{
      {{0, 1}, true}, {{1, 30'000}, false}, {{30'000, 30'007}, true}, {{30'007, 32'000}, true}};
  std::vector<Index> alone(1);
  std::vector<Index> loads(7);
  const std::vector<Id> rows = block_order(stretches, 1000, 0, 5000, alone);
  EXPECT_EQ(sorted(rows), ascending(32'000));
  EXPECT_EQ(block_order(stretches, 1000, 0, 13, loads), rows);
  EXPECT_NE(block_order(stretches, 1000, 1, 5000, alone), rows);
  EXPECT_LE(std::ranges::max(loads) - std::ranges::min(loads), 1993);
}

TEST(BlockOrders, AWindowMixesRowGroupsThatAreLargerThanItself) {
  constexpr Index kGroup = 5000;
  std::vector<Stretch> groups;
  for (Index first = 0; first < 18 * kGroup; first += kGroup) {
    groups.push_back({{first, first + kGroup}, true});
  }
  std::vector<Index> loads(3);
  const std::vector<Id> rows = block_order(groups, 2048, 0, kGroup, loads);
  EXPECT_EQ(sorted(rows), ascending(18 * kGroup));
  EXPECT_THAT(loads, ::testing::Each(6 * kGroup));
  for (auto window = rows.begin(); rows.end() - window >= 2048; window += 2048) {
    std::set<Index> mixed;
    std::for_each(window, window + 2048, [&](Id row) { mixed.insert(row / kGroup); });
    EXPECT_GE(mixed.size(), 9);
  }
}

// Checkpoints depend on it.
TEST(BlockOrders, StayAsReleased) {
  std::vector<Index> loads(1);
  const std::vector<Id> rows =
      block_order({{{0, 9000}, false}, {{9000, 12'000}, true}}, 2000, 3, 5000, loads);
  RandomKey hash(0);
  for (const Id row : rows) {
    hash = hash.with(row);
  }
  EXPECT_EQ(hash.bits64(0), 13'729'480'698'928'167'371U);
}

TEST(RowRecords, HoldEveryKindOfColumnInAnyOrder) {
  using Kind = Field::Kind;
  const RowBlock empty{0,
                       {{Kind::bags},
                        {Kind::numbers, false, 3},
                        {Kind::bags, true},
                        {Kind::times},
                        {Kind::numbers},
                        {Kind::bags}}};
  RowBlock block = empty;
  for (; block.rows < 200; ++block.rows) {
    const Index row = block.rows;
    for (const auto& [c, ids] :
         {std::pair{0, row % 2}, {2, row % 3}, {5, row % 50 == 0 ? 254 + row / 50 : 0}}) {
      RowColumn& column = block.columns[c];
      column.ids.insert(column.ids.end(), ids, -row);
      column.weights.resize(column.weighted ? column.ids.size() : 0, static_cast<float>(row));
      column.offsets.push_back(count_of(column.ids));
    }
    block.columns[1].numbers.insert(block.columns[1].numbers.end(), {1, static_cast<float>(row), 3});
    block.columns[3].times.push_back(row << 33);
    block.columns[4].numbers.push_back(static_cast<float>(-row));
  }
  RecordBuffer buffer;
  std::vector<Index> starts;
  append_records(block, {0, 70}, buffer, starts);
  append_records(block, {70, 200}, buffer, starts);
  std::vector<Record> backwards;
  RowBlock want = empty;
  for (Index row = 199; row >= 0; --row) {
    backwards.push_back(buffer.data() + starts[row]);
    want.append(block, row);
  }
  RowBlock got = empty;
  unpack_records(std::span(backwards).last(3), got);
  unpack_records(backwards, got);
  for (std::size_t c = 0; c < got.columns.size(); ++c) {
    const auto members = [c](const RowBlock& rows) {
      const RowColumn& column = rows.columns[c];
      return std::tie(column.numbers, column.times, column.offsets, column.ids, column.weights);
    };
    EXPECT_TRUE(members(got) == members(want)) << c;
  }
}

class DistributedRowStreams : public ::testing::Test {
 protected:
  struct Reading {
    Index batch_size = 100;
    std::optional<Shuffle> shuffle;
    Position start;
    Index micro_batches = 1;
    int threads = 1;
    bool is_alone = false;
  };

  // Each row's id is its number. Every other file is compressed.
  std::vector<std::string> files_of(const std::vector<Index>& sizes) const {
    std::vector<std::string> paths;
    Index row = 0;
    for (const Index size : sizes) {
      std::string text = "id\n";
      for (const Index end = row + size; row < end; ++row) {
        text += fmt::format("{}\n", row);
      }
      paths.push_back(folder_.write(fmt::format("{}-{}.csv", sizes.size(), paths.size()),
                                    paths.size() % 2 == 1 ? gzip(text) : text));
    }
    return paths;
  }

  // The rest of an epoch, and then a whole one, as the batches of all ranks have them.
  std::vector<Id> read(const std::vector<std::string>& paths, const Reading& reading) const {
    const std::unique_ptr<Communicator> solo = make_solo_communicator();
    Readers readers(reading.is_alone ? *solo : world().all(), {reading.threads});
    RowPlan plan = plan_of(readers, paths, format_);
    plan.batch_size = reading.batch_size;
    plan.micro_batches = reading.micro_batches;
    plan.shuffle = reading.shuffle;
    BatchCursor cursor(plan.rows.size(), plan.batch_size);
    cursor.seek(reading.start);
    BatchStream stream(readers, *device_, plan);
    stream.start(reading.start, cursor.batches_until(reading.start.epoch + 2));
    std::vector<Id> ids;
    while (stream.has_more()) {
      const Batch& batch = stream.next(0);
      const Index before = count_of(ids);
      ids.resize(before + cursor.advance().size());
      EXPECT_EQ(batch.slices.back().micro_batch.end, count_of(ids) - before);
      for (Index token = 0; token < batch.jagged.tokens; ++token) {
        ids[before + (batch.jagged.tags[token] >> 32)] = batch.bags[0].ids[token];
      }
    }
    readers.ranks().all_reduce(ids.data(), count_of(ids), DType::i64, Reduction::sum);
    return ids;
  }

  ScratchFolder folder_;
  RowFormat format_{{{"id", Type::id, {"id"}}}};
  std::unique_ptr<Device> device_ = make_cpu_device(1);
};

TEST_F(DistributedRowStreams, WithoutShufflingRowsComeInFileOrder) {
  for (const std::vector<Index>& sizes : {std::vector<Index>{1}, {2, 1}, {5000, 0, 1, 4000}}) {
    std::vector<Id> want = ascending(std::accumulate(sizes.begin(), sizes.end(), Index{0}));
    want.resize(2 * want.size());
    std::iota(want.begin() + count_of(want) / 2, want.end(), 0);
    EXPECT_EQ(read(files_of(sizes), {700}), want);
  }
}

TEST_F(DistributedRowStreams, AnEpochHasEachRowOnceInAnOrderOfTheSeedAndTheEpoch) {
  constexpr Index kRows = 3001;
  const std::vector<std::string> paths = files_of({kRows});
  const std::vector<Id> ids = read(paths, {100, Shuffle{500, RandomKey(1)}});
  const std::vector first(ids.begin(), ids.begin() + kRows);
  const std::vector second(ids.begin() + kRows, ids.end());
  EXPECT_EQ(sorted(first), ascending(kRows));
  EXPECT_EQ(sorted(second), ascending(kRows));
  EXPECT_NE(first, second);
  EXPECT_GT(*std::max_element(ids.begin(), ids.begin() + 100), kRows / 2);
  EXPECT_NE(read(paths, {100, Shuffle{500, RandomKey(2)}}), ids);

  const std::vector<Id> old = read(paths, {100, Shuffle{500, RandomKey(1), Shuffle::kWindowsOnly}});
  for (Index place = 0; place < kRows; ++place) {
    ASSERT_EQ(old[place] / 500, place / 500);
  }
}

TEST_F(DistributedRowStreams, TheOrderIsTheSameForAnyRanksThreadsBatchesAndFiles) {
  const Shuffle shuffle{300, RandomKey(1)};
  const std::vector<Id> want = read(files_of({1001}), {100, shuffle, {}, 1, 1, true});
  const std::vector<std::string> parts = files_of({3, 0, 130, 700, 168});
  for (const auto& [batch_size, micro_batches, threads] :
       {std::tuple{3, 1, 1}, {50, 3, 2}, {333, 4, 5}, {5000, 1, 3}}) {
    EXPECT_EQ(read(parts, {batch_size, shuffle, {}, micro_batches, threads}), want);
  }
}

// Batches straddle the stages.
TEST_F(DistributedRowStreams, GoesOnFromAnyRowOfALongEpoch) {
  constexpr Index kRows = 280'001;
  const std::vector<std::string> paths = files_of({200'000, kRows - 200'000});
  const Shuffle shuffle{5000, RandomKey(1)};
  const std::vector<Id> whole = read(paths, {30'000, shuffle, {1, 0}, 2, 3});
  EXPECT_EQ(sorted({whole.begin(), whole.begin() + kRows}), ascending(kRows));
  for (const Index row : {Index{12'345}, kRows - 1}) {
    EXPECT_EQ(read(paths, {7001, shuffle, {1, row}, 3, 2}), std::vector(whole.begin() + row, whole.end()));
  }
}

TEST_F(DistributedRowStreams, EachRankDecodesItsShareOfWhatIsLeft) {
  constexpr Index kRows = 100'000;
  Readers readers(world().all(), {});
  const std::vector<std::string> paths = files_of({kRows});
  RowPlan plan = plan_of(readers, paths, format_);
  plan.shuffle = Shuffle{kRows / 2, RandomKey(1)};
  RowStream(readers, plan, {0, kRows / 2}, 1).claim();
  const auto share = static_cast<Index>(std::filesystem::file_size(paths[0])) / 2 / world().all().size();
  EXPECT_GT(plan.files->decoded_bytes(), share * 8 / 10);
  EXPECT_LT(plan.files->decoded_bytes(), share * 14 / 10);
}

TEST_F(DistributedRowStreams, AFileThatChangesUnderARunIsRefusedOnEveryRank) {
  for (const char* text : {"id\n0\n1\n2\n3\n", "id\n0\n1\n7\n", "id\n"}) {
    Readers readers(world().all(), {});
    const std::vector<std::string> paths = files_of({3});
    std::filesystem::last_write_time(paths[0], {});
    barrier(world().all());
    const RowPlan plan = plan_of(readers, paths, format_);
    folder_.write("1-0.csv", text);
    EXPECT_THAT(refusal([&] { RowStream(readers, plan, {}, 1).claim(); }), HasSubstr("1-0.csv has changed"));
  }
}

}  // namespace
}  // namespace shoal::testing
