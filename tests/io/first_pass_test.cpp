#include <fcntl.h>
#include <gmock/gmock.h>
#include <sys/stat.h>

#include "io/row_fixtures.h"
#include "io/text_fixtures.h"
#include "support/refusal.h"
#include "support/scratch_folder.h"

namespace shoal::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using Type = ColumnSpec::Type;

// Row r has the id r. Its note spans lines, some of which look like rows.
std::string noted_rows(Extent rows, std::string_view line_end = "\n") {
  const std::array<std::string, 4> notes{"plain", fmt::format("\"a{0}1,7,b{0}1,8,c\"", line_end),
                                         fmt::format("\"say \"\"hi\"\",{0}{0}\"", line_end), "5\" disk"};
  std::string text;
  for (Index row = rows.begin; row < rows.end; ++row) {
    text += fmt::format("{},{},{}{}", row % 2, row, notes[RandomKey(1).below(row, 4)], line_end);
  }
  return text;
}

class DistributedFirstPass : public ::testing::Test {
 protected:
  std::string write(std::string_view name, std::string_view bytes) const {
    return folder_.write(name, bytes);
  }
  Surveyed read(const std::vector<std::string>& paths) const { return read_rows(paths, format_, settings_); }

  void expect_rows(const Surveyed& found, Index rows) const {
    const Extent mine = shard_extent(rows, world().all().size(), world().all().rank());
    std::vector<Id> want;
    for (Index row = mine.begin; row < mine.end; ++row) {
      want.push_back(row);
    }
    EXPECT_EQ(found.rows.columns[1].ids, want);
  }

  // Collective.
  void change_entries(std::string_view suffix, const std::function<void(const fs::path&)>& change) const {
    barrier(world().all());
    on_first_rank(world().all(), [&] {
      for (const fs::directory_entry& entry : fs::directory_iterator(settings_.cache)) {
        if (entry.path().extension() == suffix) {
          change(entry.path());
        }
      }
    });
  }

  static void flip_a_byte(const fs::path& path, bool keeps_time) {
    const fs::file_time_type time = fs::last_write_time(path);
    std::fstream file(path, std::ios::in | std::ios::out | std::ios::binary);
    const auto middle = static_cast<std::streamoff>(fs::file_size(path) / 2);
    const int byte = file.seekg(middle).get();
    file.seekp(middle).put(static_cast<char>(byte ^ 1)).flush();
    if (keeps_time) {
      fs::last_write_time(path, time);
    }
  }

  const std::string header_ = "label,id,note\n";
  ScratchFolder folder_;
  RowFormat format_{.columns = {{"label", Type::label, {"label"}}, {"id", Type::id, {"id"}}},
                    .multiline = true};
  ReadSettings settings_{2, folder_.path() / "cache"};
};

TEST_F(DistributedFirstPass, TextReadsAlikeWhereverItIsCut) {
  const std::uint64_t want = read({write("whole.csv", header_ + noted_rows({0, 40}))}).fingerprint;
  for (const char* line_end : {"\n", "\r\n", "\r"}) {
    std::string text = "\ufeffA title\n" + header_ + noted_rows({0, 40}, line_end);
    text.resize(text.find_last_not_of("\r\n") + 1);
    const std::string path = write("cut.csv", text);
    for (const Index span : {5, 31, 200}) {
      settings_.span_bytes = span;
      const Surveyed found = read({path});
      expect_rows(found, 40);
      EXPECT_EQ(found.fingerprint, want);
    }
  }
  EXPECT_FALSE(fs::exists(settings_.cache));
}

TEST_F(DistributedFirstPass, TheFingerprintIsOfTheRowsInOrderHoweverTheyAreStored) {
  const std::string first = header_ + noted_rows({0, 30});
  const std::string second = header_ + noted_rows({30, 5000});
  const std::uint64_t want = read({write("whole.csv", first + noted_rows({30, 5000}))}).fingerprint;
  const std::string wide =
      write("wide.csv", utf16(u"\ufeff" + std::u16string(first.begin(), first.end()), true));
  const std::string packed = write("packed.csv", xz(second));
  const Surveyed found = read({wide, write("empty.csv", gzip("")), packed});
  expect_rows(found, 5000);
  EXPECT_EQ(found.fingerprint, want);
  EXPECT_THAT(found.warnings, ElementsAre(HasSubstr("empty.csv has no rows")));
  EXPECT_NE(read({packed, wide}).fingerprint, want);
}

TEST_F(DistributedFirstPass, TheFirstBadRowIsReportedWithItsLineOrSkippedAndCounted) {
  const std::string good = header_ + noted_rows({0, 60});
  const std::vector<std::string> paths{write("a.csv", good + "maybe,1,x\n" + noted_rows({60, 90}) + "1\n"),
                                       write("b.csv", header_ + "2,2,x\n")};
  const std::string place = fmt::format("a.csv, line {}, column 1", std::ranges::count(good, '\n') + 1);
  for (const Index span : {23, 300}) {
    settings_.span_bytes = span;
    format_.skips_bad_rows = false;
    EXPECT_THAT(refusal([&] { read(paths); }), HasSubstr(place));
    format_.skips_bad_rows = true;
    const Surveyed found = read(paths);
    expect_rows(found, 90);
    EXPECT_THAT(found.warnings,
                ::testing::Contains(AllOf(HasSubstr("skipped 3 bad rows"), HasSubstr(place))));
  }
}

TEST_F(DistributedFirstPass, StatisticsOfTheFirstRowsAreThoseOfAFileOfThem) {
  format_.columns[1] = {"id", Type::number, {"id"}};
  format_.columns[1].standardize = true;
  settings_.span_bytes = 100'000;
  Readers readers(world().all(), settings_);
  const RowFiles all(readers, {write("all.csv", header_ + noted_rows({0, 90'000}))}, format_);
  for (const Index rows : {7, 80'001}) {
    const RowFiles first(readers, {write("first.csv", header_ + noted_rows({0, rows}))}, format_);
    EXPECT_EQ(all.statistics(readers, rows), first.statistics(readers, rows));
  }
}

TEST_F(DistributedFirstPass, AnIndexIsKeptUntilItIsStaleOrDamaged) {
  settings_.small_bytes = 0;
  const std::string path = write("rows.csv", header_ + noted_rows({0, 500}));
  const Surveyed fresh = read({path});
  const Surveyed again = read({path});
  EXPECT_GT(fresh.first_pass_bytes, 0);
  EXPECT_EQ(again.first_pass_bytes, 0);
  EXPECT_EQ(again.fingerprint, fresh.fingerprint);
  expect_rows(again, 500);

  change_entries(".shoal-index", [](const fs::path& entry) { flip_a_byte(entry, true); });
  EXPECT_EQ(read({path}).first_pass_bytes, fresh.first_pass_bytes);
  change_entries(".shoal-index", [](const fs::path& entry) { fs::resize_file(entry, 3); });
  EXPECT_EQ(read({path}).first_pass_bytes, fresh.first_pass_bytes);
  EXPECT_EQ(read({path}).first_pass_bytes, 0);

  on_first_rank(world().all(), [&] {
    const fs::file_time_type time = fs::last_write_time(path);
    std::ofstream(path, std::ios::in) << header_ << "1";
    fs::last_write_time(path, time);
  });
  EXPECT_NE(read({path}).fingerprint, fresh.fingerprint);
  format_.columns.pop_back();
  EXPECT_GT(read({path}).first_pass_bytes, 0);
}

TEST_F(DistributedFirstPass, ACopyIsMadeAgainIfItIsStaleOrDamaged) {
  settings_.small_bytes = 0;
  const std::string path = write("rows.gz", gzip(header_ + noted_rows({0, 10})));
  expect_rows(read({path}), 10);
  const std::string packed = gzip(header_ + noted_rows({0, 6000}));
  write("rows.gz", packed);
  expect_rows(read({path}), 6000);
  change_entries(".shoal-text", [](const fs::path& entry) { flip_a_byte(entry, false); });
  expect_rows(read({path}), 6000);

  change_entries(".shoal-text", [](const fs::path& entry) { flip_a_byte(entry, true); });
  EXPECT_THAT([&] { read({path}); },
              ::testing::ThrowsMessage<Error>(HasSubstr("in data.cache was lost or damaged")));
  expect_rows(read({path}), 6000);

  write("rows.gz", packed.substr(0, packed.size() - 5));
  EXPECT_THAT(refusal([&] { read({path}); }), HasSubstr("cut short"));
}

TEST_F(DistributedFirstPass, RanksNeedNotShareTheCache) {
  settings_.small_bytes = 0;
  settings_.cache += std::to_string(world().all().rank() / 2);
  const std::vector<std::string> paths{write("a.zst", zstd(header_ + noted_rows({0, 300}))),
                                       write("b.gz", gzip(header_ + noted_rows({300, 900})))};
  expect_rows(read(paths), 900);
  EXPECT_EQ(read(paths).first_pass_bytes, 0);
}

TEST_F(DistributedFirstPass, OnlyACopyNeedsACacheThatCanBeWritten) {
  settings_.small_bytes = 0;
  settings_.cache = write("a file", "") + "/cache";
  const std::string text = header_ + noted_rows({0, 50});
  const Surveyed found = read({write("rows.csv", text)});
  expect_rows(found, 50);
  EXPECT_THAT(found.warnings, ElementsAre(HasSubstr("set data.cache")));
  const std::string packed = write("rows.gz", gzip(text));
  EXPECT_THAT([&] { read({packed}); }, ::testing::ThrowsMessage<Error>(HasSubstr("set data.cache")));
}

TEST(DataCaches, DropWhatHasLainUnusedAndNothingElse) {
  const ScratchFolder folder;
  for (const char* name : {"old.shoal-text", "old.shoal-draft", "old.csv"}) {
    const std::array<timespec, 2> long_ago{{{1, 0}, {1, 0}}};
    ASSERT_EQ(utimensat(AT_FDCWD, folder.write(name, "").c_str(), long_ago.data(), 0), 0);
  }
  DataCache first(folder.path());
  const fs::path kept = first.entry("kept", DataCache::Kind::index);
  first.store(kept, "one");
  DataCache second(folder.path());
  DataCache::Draft unfinished(second, kept);
  unfinished.append("two");
  EXPECT_EQ(DataCache::load(kept), "one");
  EXPECT_TRUE(fs::exists(folder.path() / "old.csv"));
  EXPECT_EQ(std::distance(fs::directory_iterator(folder.path()), {}), 3);
}

}  // namespace
}  // namespace shoal::testing
