#include "shoal/io/row_finishing.h"

#include <gmock/gmock.h>

#include <cmath>
#include <set>

#include "shoal/framework/random.h"
#include "shoal/io/number_transform.h"
#include "support/refusal.h"
#include "support/row_text.h"

namespace shoal::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::FloatNear;
using ::testing::HasSubstr;

// The columns are in the order of their names.
RowBlock finished(std::string_view keys, std::string_view text) {
  const RowFormat format = row_format(keys);
  RowBlock block = parse_in_pieces(format, text, text.size(), {}, nullptr);
  NumberStatistics statistics(format);
  statistics.add(format, block);
  RowFinisher(format, statistics).finish(block);
  return block;
}

TEST(ColumnOptions, RangesAndGroupsAreExpanded) {
  const RowFormat format = row_format(R"(
    columns.c = {type = "id", from = ["C9..C10", "a..b"]}
    columns.n = {type = "number", from = ["2..3", "x_08..x_10", "I1..2"]})");
  EXPECT_THAT(format.columns[3].from, ElementsAre("2", "3", "x_08", "x_09", "x_10", "I1", "I2"));
  EXPECT_THAT(format.columns[1].from, ElementsAre("C10"));
  EXPECT_THAT(format.columns[2].from, ElementsAre("a..b"));
  const BatchSchema schema = format.schema();
  EXPECT_EQ(schema.fields[1].name, "c.2");
  EXPECT_EQ(schema.fields[1].group, "c");
  EXPECT_EQ(schema.fields[3].width, 7);
}

TEST(ColumnOptions, BadKeysAreNamed) {
  for (const auto& [column, message] : std::vector<std::pair<std::string, std::string>>{
           {"from = 'a'", "x.type"},
           {"type = 'number', from = '5..2'", "x.from: the range \"5..2\" must rise"},
           {"type = 'number', from = '1..99999999999'", "limit of 10000"},
           {"type = 'number', from = []", "x.from: expected a column"},
           {"type = 'number', from = ['1..3', '2']", "\"2\" is named twice"},
           {"type = 'number', default = 1e39", "x.default"},
           {"type = 'label', from = '1..2'", "a label comes from one column"},
           {"type = 'id', log1p = true", "log1p"},
           {"type = 'bucket', boundaries = [1, 1]", "x.boundaries"},
           {"type = 'cross', of = ['g.1']", "2 to 8"},
           {"type = 'cross', of = ['g.1', 'g']", "'g' is a group"},
           {"type = 'cross', of = ['g.1', 'g.3']", "no column 'g.3'"},
           {"type = 'cross', of = ['g.1', 'x']", "'x' must be an id"},
       }) {
    const std::string keys =
        fmt::format("columns = {{g = {{type = 'id', from = '1..2'}}, x = {{{}}}}}", column);
    EXPECT_THAT(refusal([&] { row_format(keys); }), HasSubstr(message));
  }
}

TEST(RowFinisher, NumbersGetTheirDefaultThenLog1pThenTheirScale) {
  const RowBlock block = finished(R"(
    columns.a = {type = "number", from = "x", default = 3, log1p = true}
    columns.b = {type = "number", from = ["x", "y"], default = 3, log1p = true, standardize = true})",
                                  "x,y\n-1,0.1\n,0.1\n");
  const auto near = [](float value) {
    return FloatNear(value, 1e-6);
  };
  EXPECT_THAT(block.columns[0].numbers, ElementsAre(near(-std::log(2.0F)), near(std::log(4.0F))));
  EXPECT_THAT(block.columns[1].numbers, ElementsAre(near(-1), 0, near(1), 0));
}

TEST(RowFinisher, Log1pIsAccurateForEveryMagnitude) {
  std::vector<float> numbers{0, std::numeric_limits<float>::max()};
  for (std::uint32_t bits = 1U << 24U; bits < 0x7f800000; bits += 9973) {
    numbers.push_back(std::bit_cast<float>(bits));
  }
  std::vector<float> logs = numbers;
  transform_numbers({.log1p = true}, logs);
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    const double want = std::log1p(static_cast<double>(numbers[i]));
    ASSERT_NEAR(logs[i], want, 3e-7 * want) << numbers[i];
  }
}

TEST(RowFinisher, BucketsCountTheBoundariesReachedAndGroupsAreSetApart) {
  const RowBlock block = finished("columns.b = {type = 'bucket', from = ['x', 'y'], boundaries = [0, 0.1]}",
                                  "x,y\n-5,0\n0,0\n0.1,0\nNA,9\n");
  EXPECT_THAT(block.columns[0].ids, ElementsAre(0, 1, 2, -1));
  EXPECT_THAT(block.columns[0].offsets, ElementsAre(0, 1, 2, 3, 4));
  EXPECT_EQ(block.columns[1].ids.back(), static_cast<Id>(0x9E3779B97F4A7C15 + 2));
}

constexpr std::string_view kCrosses = R"(
  columns.a = {type = "cross", of = ["x", "y"]}
  columns.b = {type = "cross", of = ["x", "y"]}
  columns.x = {type = "id_list", separator = "|", weight_separator = ":"}
  columns.y = {type = "id_list", separator = "|"})";

TEST(RowFinisher, ACrossHasAnIdForEachCombination) {
  const RowBlock block = finished(kCrosses, "x,y\n1:2|2:3,1|2\n1:1,\n2:5,1\n");
  const RowColumn& cross = block.columns[0];
  EXPECT_THAT(cross.offsets, ElementsAre(0, 4, 4, 5));
  EXPECT_THAT(cross.weights, ElementsAre(2, 2, 3, 3, 5));
  EXPECT_EQ(cross.ids[4], cross.ids[2]);
  std::set<Id> distinct(cross.ids.begin(), cross.ids.end());
  distinct.insert(block.columns[1].ids.begin(), block.columns[1].ids.end());
  EXPECT_EQ(distinct.size(), 8);
  // Saved tables hold such ids.
  EXPECT_EQ(cross.ids[0], -3711752440251903282);
}

TEST(RowFinisher, ACrossHasALimit) {
  std::string text = "x,y\n1:1,1\n1:1|2:1,";
  for (Index entry = 0; entry < kLargestCross / 2; ++entry) {
    text += "7|";
  }
  EXPECT_EQ(count_of(finished(kCrosses, text).columns[0].ids), 1 + kLargestCross);
  EXPECT_THAT(refusal([&] { finished(kCrosses, text + "7"); }),
              HasSubstr("rows.csv, line 3: the cross a has more than the limit of 10000 ids"));
}

TEST(NumberStatistics, DoNotDependOnHowRowsAreCutOrOrdered) {
  const RowFormat format = row_format("columns.x = {type = 'number', from = '1..2', standardize = true}");
  constexpr Index kRows = 5000;
  RowBlock all = format.empty_block();
  std::vector<NumberStatistics> parts(7);
  for (Index row = 0; row < kRows; ++row) {
    const RandomKey key(row);
    RowBlock one = format.empty_block();
    // The first has a mean far above its deviation, and the second every magnitude.
    one.columns[0].numbers = {-4e6F + static_cast<float>(row % 2),
                              key.normal(0) * std::exp(80 * key.uniform(1) - 60)};
    parts[key.below(2, count_of(parts))].add(format, one);
    all.append(one, 0);
  }
  NumberStatistics whole;
  whole.add(format, all);
  NumberStatistics merged(format);
  for (const NumberStatistics& part : parts) {
    merged.merge(NumberStatistics::from_serialized(part.serialized()));
  }
  EXPECT_EQ(merged.serialized(), whole.serialized());
  const NumberStatistics::Moments first = merged.moments(format.columns[0]).front();
  EXPECT_EQ(first.mean, -3'999'999.5F);
  EXPECT_NEAR(first.deviation, 0.5, 1e-4);
  const RowFormat wider = row_format("columns.x = {type = 'number', from = '1..3', standardize = true}");
  EXPECT_THAT(refusal([&] { RowFinisher(wider, merged); }), HasSubstr("training standardised 2"));
}

}  // namespace
}  // namespace shoal::testing
