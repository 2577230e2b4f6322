#include "shoal/io/row_stream.h"

#include <gmock/gmock.h>

#include <deque>
#include <numeric>

#include "support/refusal.h"
#include "support/scratch_folder.h"

namespace shoal::testing {
namespace {

constexpr Index kRows = 23;
constexpr Index kWindow = 8;
constexpr RowStream::Shuffle kShuffle{kWindow, RandomKey(1)};

class RowStreams : public ::testing::Test {
 protected:
  // Each row's id is its number.
  RowFiles files_of(const std::vector<Index>& sizes) const {
    std::vector<std::string> paths;
    Index row = 0;
    for (const Index size : sizes) {
      std::string text = "id\n";
      for (const Index end = row + size; row < end; ++row) {
        text += fmt::format("{}\n", row);
      }
      paths.push_back(folder_.write(fmt::format("{}-{}.csv", sizes.size(), paths.size()), text));
    }
    return survey_rows(paths, {{{"id", ColumnSpec::Type::id, {"id"}}}});
  }

  ScratchFolder folder_;
};

// The rest of an epoch, with the shares of each batch side by side.
std::vector<Id> epoch_of(const RowFiles& files, Index batch_size, std::optional<RowStream::Shuffle> shuffle,
                         int ranks = 1, BatchCursor::Position start = {}) {
  std::deque<RowStream> streams;
  for (int rank = 0; rank < ranks; ++rank) {
    streams.emplace_back(files, batch_size, shuffle).cursor().seek(start);
  }
  std::vector<Id> ids;
  while (streams.front().cursor().position().epoch == start.epoch) {
    const Index before = count_of(ids);
    for (int rank = 0; rank < ranks; ++rank) {
      const RowStream::Share share = streams[rank].next_batch(rank, ranks);
      EXPECT_EQ(share.first, count_of(ids) - before);
      EXPECT_EQ(share.batch_size, std::min(batch_size, files.rows - start.sample - before));
      ids.insert(ids.end(), share.rows.columns[0].ids.begin(), share.rows.columns[0].ids.end());
    }
  }
  return ids;
}

std::vector<Id> ascending(Index count) {
  std::vector<Id> ids(count);
  std::iota(ids.begin(), ids.end(), 0);
  return ids;
}

TEST_F(RowStreams, WithoutShufflingRowsComeInFileOrder) {
  EXPECT_EQ(epoch_of(files_of({5000, 0, 1, 4000}), 700, {}, 3), ascending(9001));
}

TEST_F(RowStreams, RowsAreShuffledInsideTheirWindowsBySeedAndEpoch) {
  const RowFiles files = files_of({kRows});
  const std::vector<Id> ids = epoch_of(files, 5, kShuffle);
  EXPECT_THAT(ids, ::testing::UnorderedElementsAreArray(ascending(kRows)));
  for (Index place = 0; place < count_of(ids); ++place) {
    EXPECT_EQ(ids[place] / kWindow, place / kWindow);
  }
  EXPECT_NE(ids, ascending(kRows));
  EXPECT_NE(ids, epoch_of(files, 5, kShuffle, 1, {1, 0}));
  EXPECT_NE(ids, epoch_of(files, 5, RowStream::Shuffle{kWindow, RandomKey(2)}));
}

TEST_F(RowStreams, TheOrderIsTheSameForAnyRanksBatchSizeAndFiles) {
  const RowFiles whole = files_of({kRows});
  const RowFiles parts = files_of({3, 0, 13, 7});
  EXPECT_EQ(parts.fingerprint, whole.fingerprint);
  for (const int ranks : {1, 2, 3, 4, 7}) {
    for (const Index batch_size : {1, 5, 8, 20, 100}) {
      EXPECT_EQ(epoch_of(parts, batch_size, kShuffle, ranks), epoch_of(whole, 5, kShuffle));
    }
  }
}

TEST_F(RowStreams, GoesOnFromAnyRowOfAnyEpoch) {
  const RowFiles files = files_of({3, 13, 7});
  for (const Index window : {kWindow, kRows}) {
    const RowStream::Shuffle shuffle{window, RandomKey(1)};
    RowStream unbroken(files, kRows, shuffle);
    unbroken.next_batch(0, 1);
    const std::vector<Id> second = unbroken.next_batch(0, 1).rows.columns[0].ids;
    for (Index row = 0; row < kRows; ++row) {
      EXPECT_EQ(epoch_of(files, 4, shuffle, 2, {1, row}), std::vector(second.begin() + row, second.end()));
    }
  }
}

TEST_F(RowStreams, AFileThatChangesUnderARunIsRefused) {
  const RowFiles files = files_of({3});
  for (const char* text : {"id\n0\n1\n2\n3\n", "id\n0\n111\n"}) {
    folder_.write("1-0.csv", text);
    EXPECT_THAT(refusal([&] { epoch_of(files, 2, {}); }), ::testing::HasSubstr("1-0.csv has changed"));
  }
}

}  // namespace
}  // namespace shoal::testing
