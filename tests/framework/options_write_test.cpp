#include <gmock/gmock.h>

#include <bit>

#include "shoal/framework/options.h"
#include "shoal/framework/random.h"

namespace shoal {
namespace {

using ::testing::ElementsAre;
using ::testing::FieldsAre;
using ::testing::IsEmpty;

Options job_of(std::string_view toml) {
  return Options::from_text(toml, "job.toml");
}

std::vector<Options::Difference> differences(std::string_view mine, std::string_view theirs) {
  return job_of(mine).differences(job_of(theirs));
}

TEST(OptionsToToml, WritesEveryShapeBackAsItWas) {
  const std::string toml = R"("" = []
day = 2024-01-01T10:00:00.5Z
mixed = [1, [2.0, "x"], {a = {}, b = true}]

[empty]

[[layers]]
name = "a"

[layers.inner]
x = -9223372036854775808

[[layers]]

[tables."a.b"]
dim = 9223372036854775807
)";
  EXPECT_EQ(job_of(toml).to_toml(), toml);
}

TEST(OptionsToToml, DoesNotDependOnOrderOrSpelling) {
  EXPECT_EQ(job_of("t = {b = 0x10, a = 'x'}").to_toml(), job_of("[t]\na = \"x\"\nb = 16").to_toml());
}

TEST(OptionsToToml, KeepsEveryBitOfADouble) {
  using Limits = std::numeric_limits<double>;
  std::vector<double> numbers = {0.1, -0.0, 1e15, 1e16, 1e-5, Limits::max(), Limits::denorm_min()};
  for (int i = 0; i < 2000; ++i) {
    if (const auto number = std::bit_cast<double>(RandomKey(1).bits64(i)); std::isfinite(number)) {
      numbers.push_back(number);
    }
  }
  Options job;
  job.numbers("x", numbers);
  const std::vector<double> back = job_of(job.to_toml()).numbers("x");
  ASSERT_EQ(back.size(), numbers.size());
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    EXPECT_EQ(std::bit_cast<std::uint64_t>(back[i]), std::bit_cast<std::uint64_t>(numbers[i])) << numbers[i];
  }
}

TEST(OptionsToToml, KeepsEveryCharacterOfKeysAndStrings) {
  std::string text = "\u009b\u00a0\u00e9\u2028\U0001F41F";
  for (int letter = 0; letter < 128; ++letter) {
    text += static_cast<char>(letter);
  }
  Options job;
  job.table(text).text(text, text);
  EXPECT_EQ(job_of(job.to_toml()).table(text).text(text), text);
}

TEST(OptionsDifferences, ListsChangedAddedAndRemovedKeys) {
  EXPECT_THAT(differences("a = 1\nsame = 0\nt.b = 'x'", "a = 2\nsame = 0\nu.c = [1, 2]"),
              ElementsAre(FieldsAre("a", "1", "2", false), FieldsAre("t.b", "\"x\"", "", false),
                          FieldsAre("u.c", "", "[1, 2]", false)));
  EXPECT_THAT(differences("a = 1", "a = '1'"), ElementsAre(FieldsAre("a", "1", "\"1\"", false)));
  EXPECT_THAT(differences("a = 1", "a.b = 1"), ElementsAre(FieldsAre("a", "1", "{b = 1}", false)));
}

TEST(OptionsDifferences, IgnoresWhatGettersCannotTellApart) {
  EXPECT_THAT(differences("a = 1\nb = 'x'\nc = [1, 0.5]\n[empty]", "a = 1.0\nb = ['x']\nc = [1.0, 0.5]"),
              IsEmpty());
}

TEST(OptionsDifferences, MatchesMembersByName) {
  EXPECT_THAT(
      differences("l = [{name = 'a'}, {name = 'b', x = 1}]", "l = [{name = 'b', x = 2}, {name = 'c'}]"),
      ElementsAre(FieldsAre("l.a", "{name = \"a\"}", "", false), FieldsAre("l.b.x", "1", "2", false),
                  FieldsAre("l.c", "", "{name = \"c\"}", false)));
  EXPECT_THAT(differences("l = [{name = 'a'}, {name = 'b'}]", "l = [{name = 'b'}, {name = 'a'}]"),
              ElementsAre(FieldsAre("l", R"(["a", "b"])", R"(["b", "a"])", false)));
}

TEST(OptionsDifferences, SettingThemMakesTheJobsEqual) {
  Options mine = job_of("l = [{name = 'a.b', x = 1}, {x = 1}]");
  const Options theirs = job_of("l = [{name = 'a.b', x = 2}, {x = 3}]\nt.'u v'.w = 'x'");
  for (const Options::Difference& difference : mine.differences(theirs)) {
    mine.set(difference.key + "=" + difference.theirs);
  }
  EXPECT_EQ(mine.to_toml(), theirs.to_toml());
}

}  // namespace
}  // namespace shoal
