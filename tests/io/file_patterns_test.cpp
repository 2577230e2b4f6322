#include "shoal/io/file_patterns.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "support/refusal.h"
#include "support/scratch_folder.h"

namespace shoal::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

class FilePatterns : public ::testing::Test {
 protected:
  std::string make(std::string_view name) const { return folder_.write(name, "").string(); }
  std::string path(std::string_view name) const { return (folder_.path() / name).string(); }

 private:
  ScratchFolder folder_;
};

TEST_F(FilePatterns, SortsMatchesAndKeepsTheOrderOfPatterns) {
  const std::string second = make("day_2.csv");
  const std::string first = make("day_1.csv");
  const std::string last = make("a.csv");
  EXPECT_THAT(expand_file_patterns({path("day_*.csv"), last}), ElementsAre(first, second, last));
}

TEST_F(FilePatterns, TakesAnExistingNameLiterally) {
  make("log1.csv");
  const std::string literal = make("log[1].csv");
  EXPECT_THAT(expand_file_patterns({literal}), ElementsAre(literal));
}

TEST_F(FilePatterns, GlobsInsideAFolderWithBrackets) {
  std::filesystem::create_directory(path("logs [old]"));
  const std::string file = make("logs [old]/a.csv");
  EXPECT_THAT(expand_file_patterns({path("logs [old]/*.csv")}), ElementsAre(file));
}

TEST_F(FilePatterns, ListsAFileOnce) {
  const std::string file = make("a.csv");
  std::filesystem::create_symlink(file, path("link.csv"));
  EXPECT_THAT(expand_file_patterns({file, path("*.csv"), path("./a.csv")}), ElementsAre(file));
}

TEST_F(FilePatterns, AFolderGivesTheDataFilesInItAndBelowIt) {
  for (const char* folder : {"day=2", "_day=1", "_temporary", ".git"}) {
    std::filesystem::create_directory(path(folder));
  }
  std::filesystem::create_directory_symlink(path(""), path("day=2/loop"));
  for (const char* name :
       {"_SUCCESS", ".a.csv.crc", "README.txt", "a.csv~", "_temporary/a", ".git/a", "day=2/_metadata"}) {
    make(name);
  }
  const std::vector<std::string> want{make("_day=1/z.csv"), make("a.csv"), make("day=2/a.csv")};
  EXPECT_EQ(expand_file_patterns({path("")}), want);
  EXPECT_THAT(refusal([&] { expand_file_patterns({path("day=2/_*")}); }), HasSubstr("no file matches"));
}

TEST_F(FilePatterns, RefusesWhatNamesNoFile) {
  const auto refusal_of = [](const std::vector<std::string>& patterns) {
    return refusal([&] { expand_file_patterns(patterns); });
  };
  EXPECT_THAT(refusal_of({make("a.csv"), path("b.csv")}), HasSubstr("b.csv: no such file"));
  EXPECT_THAT(refusal_of({path("*.tsv")}), HasSubstr("*.tsv: no file matches"));
  std::filesystem::create_directories(path("table/_delta_log"));
  EXPECT_THAT(refusal_of({path("table/_delta_log")}), HasSubstr("no data file in this folder"));
  EXPECT_THAT(refusal_of({path("")}), HasSubstr("is a Delta table"));
  EXPECT_THAT(refusal_of({""}), HasSubstr("name is empty"));
  EXPECT_THAT(refusal_of({}), HasSubstr("no data file"));
}

}  // namespace
}  // namespace shoal::testing
