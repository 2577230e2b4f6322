#include "shoal/io/delimited_reader.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "shoal/framework/random.h"
#include "support/refusal.h"
#include "text_fixtures.h"

namespace shoal::testing {
namespace {

using namespace std::string_literals;
using ::testing::HasSubstr;
using Row = std::vector<std::string>;
using Rows = std::vector<Row>;

Rows rows_of(const std::string& text, const std::string& delimiter = "") {
  DelimitedReader reader(std::make_unique<StringSource>(text), delimiter);
  Rows rows;
  while (reader.next()) {
    rows.emplace_back(reader.cells().begin(), reader.cells().end());
  }
  return rows;
}

std::string refusal_of(const std::string& text, const std::string& delimiter = "") {
  return refusal([&] { rows_of(text, delimiter); });
}

TEST(DelimitedReader, ReadsOneTableInManyForms) {
  const Rows expected{{"a", "b", "c"}, {"1", "2", "3"}};
  for (const char* text : {
           "a,b,c\n1,2,3\n",
           "a,b,c\r\n1,2,3",
           "a,b,c\r1,2,3\r",
           "a,b,c\r\r\n1,2,3\r\r\n",
           "\n \na,b,c\n,,\n\n1,2,3\n\n",
           "a::b::c\n1::2::3\n",
           "a\tb\tc\n1 \t 2\t3\n",
           "a;b;c\n1;2;3\n",
           "a | b | c\n1 | 2 | 3\n",
           " a  b c\n1 2   3\n",
           "\"a\", \"b\" ,\tc\n1\u00a0,2,\"3\"",
           "a,b,c\n\ufeff\"1\",2,3\n",
           "sep=^\r\na^b^c\r\n1^2^3\r\n",
           "\"sep=;\"\na;b;c\n1;2;3\n",
       }) {
    EXPECT_EQ(rows_of(text), expected) << text;
  }
}

TEST(DelimitedReader, KeepsEmptyCells) {
  EXPECT_EQ(rows_of("\ta\t\t\n"), (Rows{{"", "a", "", ""}}));
  EXPECT_EQ(rows_of(""), Rows());
}

TEST(DelimitedReader, IsNotMisledByOtherPunctuation) {
  EXPECT_EQ(rows_of("1;2;3,5;4\n"), (Rows{{"1", "2", "3,5", "4"}}));
  EXPECT_EQ(rows_of("1::Up: A Long Way, Part 2::a|b\n"), (Rows{{"1", "Up: A Long Way, Part 2", "a|b"}}));
}

TEST(DelimitedReader, TakesAGivenDelimiter) {
  EXPECT_EQ(rows_of("a,b§c\n", "§"), (Rows{{"a,b", "c"}}));
  EXPECT_EQ(rows_of("a,b,c\td\n", "\\t"), (Rows{{"a,b,c", "d"}}));
  EXPECT_THAT(refusal_of("a\n", "\""), HasSubstr("data.delimiter"));
}

TEST(DelimitedReader, KeepsQuotesThatBelongToTheText) {
  EXPECT_EQ(rows_of("12\" single,\"Heat\" (1995),x\n"), (Rows{{"12\" single", "\"Heat\" (1995)", "x"}}));
}

TEST(DelimitedReader, ConvertsWindows1252) {
  EXPECT_EQ(rows_of("Am\xe9lie,\"\x80\",Amélie\n"), (Rows{{"Amélie", "€", "Amélie"}}));
}

TEST(DelimitedReader, RecoversRandomQuotedCellsAcrossBlocks) {
  constexpr std::string_view kAlphabet = "ab ,:\"\r\n";
  const RandomKey key(3);
  Index draw = 0;
  Rows expected(30'000, Row{"first"});
  std::string text;
  for (Row& row : expected) {
    text += "first";
    for (int column = 0; column < 3; ++column) {
      std::string& cell = row.emplace_back();
      text += "::\"";
      for (Index size = key.below(draw++, 8); size > 0; --size) {
        cell += kAlphabet[key.below(draw++, count_of(kAlphabet))];
        text.append(cell.back() == '"' ? 2 : 1, cell.back());
      }
      text += '"';
    }
    text += "\r\n";
  }
  EXPECT_TRUE(rows_of(text) == expected);
}

TEST(DelimitedReader, CountsLinesWhereverABlockEnds) {
  for (std::size_t shift = 0; shift < 5; ++shift) {
    std::string text = "sep=,\r\n\"a\r\nb\"" + std::string(shift, ' ') + "\r\n\r\n";
    for (int row = 0; row < 60'000; ++row) {
      text += "1,2\r\n";
    }
    EXPECT_THAT(refusal_of(text + "\"open,2"), HasSubstr("log, line 60005: a quote opens"));
  }
}

TEST(DelimitedReader, RefusesDamage) {
  EXPECT_THAT(refusal_of("1,2\n3,\"x\n4,\"y\"\n"), HasSubstr("line 2: a quote opens"));
  EXPECT_THAT(refusal_of("1,2\n\0\0003,4\n"s), HasSubstr("line 2: found a zero byte"));
}

TEST(DelimitedReader, LimitsTheLengthOfARow) {
  const std::string longest(DelimitedReader::kLongestRow - 1, 'x');
  EXPECT_EQ(rows_of("a\n" + longest + "\nb\n").size(), 3);
  EXPECT_THAT(refusal_of("a\n" + longest + "x\n"), HasSubstr("line 2: the row is longer than the limit"));
  EXPECT_THAT(refusal_of("\"a\n" + longest + longest), HasSubstr("line 1: the row is longer than the limit"));
}

}  // namespace
}  // namespace shoal::testing
