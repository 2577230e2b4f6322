#include <gmock/gmock.h>

#include "shoal/framework/options.h"
#include "shoal/framework/random.h"
#include "support/refusal.h"
#include "support/scratch_folder.h"

namespace shoal {
namespace {

namespace fs = std::filesystem;
using ::testing::ElementsAre;
using ::testing::EndsWith;
using ::testing::HasSubstr;
using testing::refusal;
using namespace std::string_literals;

std::string repeated(std::string_view text, int times) {
  std::string result;
  for (int i = 0; i < times; ++i) {
    result += text;
  }
  return result;
}

class OptionsFile : public ::testing::Test {
 protected:
  Options load(std::string_view bytes) const { return Options::from_file(folder_.write("job.toml", bytes)); }

  std::string refusal_of(std::string_view bytes) const {
    return refusal([&] { load(bytes); });
  }

  testing::ScratchFolder folder_;
  fs::path root_ = fs::canonical(folder_.path());
};

TEST_F(OptionsFile, ReadsAsSavedOnWindows) {
  const Options job = load("\xEF\xBB\xBFseed = 1 # one\r\n[data]\r\nnote = '''a\r\nb'''\r\n");
  EXPECT_EQ(job.to_toml(), "seed = 1\n\n[data]\nnote = \"a\\nb\"\n");
  EXPECT_THAT(job.where("data"), EndsWith("job.toml:2: data"));
  EXPECT_EQ(load("\xEF\xBB\xBF").to_toml(), "");
}

TEST_F(OptionsFile, RefusesWhatIsNotAJobWithTheReason) {
  EXPECT_THAT(refusal([&] { Options::from_file(root_); }), HasSubstr("is a folder"));
  EXPECT_THAT(refusal([&] { Options::from_file(root_ / "absent.toml"); }),
              EndsWith("absent.toml: cannot open the job file: No such file or directory"));
  EXPECT_THAT(refusal_of("\xFF\xFEx\0=\0"s), HasSubstr("is UTF-16"));
  EXPECT_THAT(refusal_of("x\0=\0"s), HasSubstr("binary or UTF-16"));
  EXPECT_THAT(refusal_of("a = 1\nb = \n"), HasSubstr("job.toml:2: not valid TOML"));
  EXPECT_THAT(refusal_of("a = 1\na = 2\n"), HasSubstr("job.toml:2: not valid TOML"));
  EXPECT_THAT(refusal_of("a = 'caf\xE9 noir'"), HasSubstr("utf-8"));
}

TEST_F(OptionsFile, TakesUpToOneMebibyte) {
  EXPECT_NO_THROW(load(std::string(1U << 20U, '#')));
  EXPECT_THAT(refusal_of(std::string((1U << 20U) + 1, '#')), HasSubstr("over 1 MiB"));
}

TEST_F(OptionsFile, TakesUpTo32Levels) {
  const auto nestings = [](int levels) {
    return std::vector<std::string>{
        repeated("a.", levels) + "a = 1",
        "[" + repeated("'a'.", levels - 1) + "a]",
        "a = " + repeated("[", levels) + repeated("]", levels),
        "a = " + repeated("{a=", levels) + "1" + repeated("}", levels),
        "[" + repeated("a.", 15) + "a]\n" + repeated("a.", levels - 16) + "a = 1",
    };
  };
  for (const std::string& toml : nestings(32)) {
    EXPECT_NO_THROW(load(load(toml).to_toml())) << toml;
  }
  for (const int levels : {33, 200'000}) {
    for (const std::string& toml : nestings(levels)) {
      EXPECT_THAT(refusal_of(toml), HasSubstr("nested more than 32 deep"));
    }
  }
}

TEST_F(OptionsFile, StringsAndCommentsAreNotNesting) {
  const std::string noise = repeated("[.{", 40);
  Options job = load(fmt::format("# {0}\na = \"\\\"{0}\"\nb = ['''\n'{0}'''', '{0}\\', '{0}']", noise));
  EXPECT_EQ(job.text("a"), '"' + noise);
  EXPECT_EQ(job.texts("b").size(), 3);
}

TEST_F(OptionsFile, DamagedTextIsReadOrRefused) {
  const std::string intact = "a = 1.5e3\n[t.u]\nb = ['x', \"y\"]\n[[l]]\nc = {d = 2024-01-01T10:00:00Z}\n";
  constexpr std::string_view kDamage = "[]{}\"'.,=#\\\n\r -+_0e:!\xC3";
  int refused = 0;
  for (int trial = 0; trial < 3000; ++trial) {
    const RandomKey key = RandomKey(1).with(trial);
    std::string toml = intact;
    toml[key.below(0, count_of(toml))] = kDamage[key.below(1, count_of(kDamage))];
    toml.resize(toml.size() - key.below(2, 2) * key.below(3, count_of(toml)));
    try {
      const std::string saved = Options::from_text(toml, "job").to_toml();
      EXPECT_EQ(Options::from_text(saved, "saved").to_toml(), saved);
    } catch (const InputError& error) {
      EXPECT_THAT(error.what(), ::testing::StartsWith("job:"));
      ++refused;
    }
  }
  EXPECT_GT(refused, 1000);
}

TEST_F(OptionsFile, PathsStartFromWhereTheyWereWritten) {
  fs::create_directory(root_ / "run[1]");
  Options job = Options::from_file(folder_.write("run[1]/job.toml", "train = ['./day_*.tsv', '../b', '/c']"));
  job.set("test=2024");
  EXPECT_THAT(job.paths("train"), ElementsAre(root_ / "run[1]/day_*.tsv", root_ / "b", "/c"));
  EXPECT_THAT(job.paths("test"), ElementsAre(fs::current_path() / "2024"));
  EXPECT_EQ(Options::from_text(job.to_toml(), "saved").paths("train"), job.paths("train"));
}

TEST_F(OptionsFile, DotDotFollowsLinksAsTheSystemDoes) {
  fs::create_directories(root_ / "real/jobs");
  fs::create_directory_symlink(root_ / "real/jobs", root_ / "link");
  Options job = Options::from_file(folder_.write("link/job.toml", "train = ['../a', 'maybe_link/../b']"));
  EXPECT_THAT(job.paths("train"), ElementsAre(root_ / "real/a", root_ / "real/jobs/maybe_link/../b"));
}

TEST_F(OptionsFile, ATildeIsTheHomeFolder) {
  ASSERT_EQ(setenv("HOME", "/home/user", /*overwrite=*/0), 0);
  const fs::path home = std::getenv("HOME");
  EXPECT_THAT(load("train = ['~/a', '~b']").paths("train"), ElementsAre(home / "a", root_ / "~b"));
}

TEST_F(OptionsFile, AnEmptyPathIsRefused) {
  EXPECT_THAT(refusal([&] { load("train = ''").paths("train"); }),
              EndsWith("train: expected a file name, found the string \"\""));
}

}  // namespace
}  // namespace shoal
