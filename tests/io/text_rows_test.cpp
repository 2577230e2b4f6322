#include "shoal/io/text_rows.h"

#include <gmock/gmock.h>

#include "shoal/framework/random.h"
#include "shoal/io/header_names.h"
#include "shoal/io/ids.h"
#include "shoal/io/row_cells.h"
#include "support/refusal.h"
#include "support/row_text.h"

namespace shoal::testing {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::IsNan;

// Both passes over a file. Its columns are in the order of their names.
struct Read {
  Read(std::string_view keys, std::string_view text, std::size_t piece = 1 << 16) : format(row_format(keys)) {
    const Index rows = parse_in_pieces(format, text, piece, {}, &notes).rows;
    block = parse_in_pieces(format, text, piece, notes.settle(rows), nullptr);
  }

  RowFormat format;
  RowNotes notes;
  RowBlock block;
};

std::string refusal_of(std::string_view keys, std::string_view text) {
  return refusal([&] { Read(keys, text); });
}

constexpr std::string_view kNumber = "delimiter = ';'\ncolumns.x = {type = 'number'}";

// Of the column x, whose cells are given with a slash between them.
std::string file_of(std::string cells) {
  std::string text = "x;other\n";
  for (const char letter : cells + '/') {
    text += letter == '/' ? ";a\n" : std::string(1, letter);
  }
  return text;
}

std::vector<float> numbers(const std::string& cells, std::string_view keys = kNumber) {
  return Read(keys, file_of(cells)).block.columns[0].numbers;
}

TEST(TextRows, NumbersAreReadAsPeopleWriteThem) {
  EXPECT_THAT(numbers("0/-7/+3/007/99999999/123456789/1e-3/.5/1e-999/\u22122/\" 4 \"/TRUE/no"),
              ElementsAre(0, -7, 3, 7, 99999999.0F, 123456789.0F, 1e-3F, 0.5, 0, -2, 4, 1, 0));
  EXPECT_THAT(numbers("0,5/-1,25e1/1.234,5/1 234,5/1'234.5/1,234,567/1.234.567/0,123/1234,567"),
              ElementsAre(0.5, -12.5, 1234.5, 1234.5, 1234.5, 1234567, 1234567, 0.123F, 1234.567F));
  EXPECT_THAT(numbers("/NA/null/NaN/-nan/None/\\N/<NA>"),
              AllOf(::testing::SizeIs(8), ::testing::Each(IsNan())));
  EXPECT_THAT(numbers("?/-999/-999.0/5", "columns.x = {type = 'number', missing = ['?', '-999']}"),
              ElementsAre(IsNan(), IsNan(), IsNan(), 5));
  for (const char* cell : {"inf", "-Infinity", "1e39", "1e999"}) {
    EXPECT_THAT(refusal_of(kNumber, file_of(cell)), HasSubstr("not a finite number")) << cell;
  }
  for (const char* cell : {"-", "--1", "12%", "1,23,4", "1.2.3", "0x10", "1 2", "1e", ","}) {
    EXPECT_THAT(refusal_of(kNumber, file_of(cell)),
                AllOf(HasSubstr("rows.csv, line 2, column 1 (x): "), HasSubstr("is not a number")))
        << cell;
  }
}

TEST(TextRows, TheColumnTellsADecimalCommaFromAThousandsMark) {
  EXPECT_THAT(numbers("1,234/0,5"), ElementsAre(1.234F, 0.5));
  EXPECT_THAT(numbers("1,234/0.5"), ElementsAre(1234, 0.5));
  EXPECT_THAT(numbers("1,234/2,000,000"), ElementsAre(1234, 2e6));
  EXPECT_THAT(numbers("1.234/0,5"), ElementsAre(1234, 0.5));
  EXPECT_THAT(numbers("1.234/7"), ElementsAre(1.234F, 7));
  EXPECT_THAT(refusal_of(kNumber, file_of("7/1,234")),
              AllOf(HasSubstr("line 3: the number \"1,234\" may have"), HasSubstr("data.decimal_mark")));
  EXPECT_THAT(refusal_of(kNumber, file_of("1.234/0,5/0.5")),
              HasSubstr("line 2: the number \"1.234\" is ambig"));
  EXPECT_THAT(refusal_of("columns = {x = {type = 'number'}, y = {type = 'number'}}", "x;y\n1.700;0,5\n"),
              HasSubstr("the point in \"1.700\" may be a thousands mark"));
  EXPECT_THAT(numbers("1,234", fmt::format("decimal_mark = ','\n{}", kNumber)), ElementsAre(1.234F));
  EXPECT_THAT(numbers("1,234", fmt::format("decimal_mark = '.'\n{}", kNumber)), ElementsAre(1234));
}

TEST(TextRows, LabelsAndWeightsMustBeThere) {
  constexpr std::string_view kLabel = "columns.x = {type = 'label'}";
  constexpr std::string_view kRating = "columns.x = {type = 'label', positive_from = 4.1}";
  constexpr std::string_view kWeight = "columns.x = {type = 'weight'}";
  EXPECT_THAT(numbers("1/0/Yes/NO/t/False/1,000/1.000/0,0", kLabel), ElementsAre(1, 0, 1, 0, 1, 0, 1, 1, 0));
  EXPECT_THAT(numbers("1/4/4,1/5/-5", kRating), ElementsAre(0, 0, 1, 1, 0));
  EXPECT_THAT(numbers("0/2.5", kWeight), ElementsAre(0, 2.5));
  EXPECT_THAT(refusal_of(kLabel, file_of("2")), HasSubstr("positive_from"));
  EXPECT_THAT(refusal_of(kLabel, file_of("NA")), HasSubstr("\"NA\" is not a label"));
  EXPECT_THAT(refusal_of(kWeight, file_of("-1")), HasSubstr("negative"));
  for (const std::string_view keys : {kLabel, kRating, kWeight}) {
    EXPECT_THAT(refusal_of(keys, file_of("")), HasSubstr("the cell is empty"));
  }
}

TEST(TextRows, MissingMakesAnIdEmpty) {
  const Read plain("columns.x = {type = 'id'}", file_of("NA/-1"));
  EXPECT_THAT(plain.block.columns[0].ids, ElementsAre(parse_id("NA")->id, -1));
  EXPECT_THAT(plain.notes.warnings(), ElementsAre(HasSubstr("`missing`")));
  const Read emptied("columns.x = {type = 'id', missing = ['NA', '-1']}", file_of("NA/-1/-1.0//3"));
  EXPECT_THAT(emptied.block.columns[0].offsets, ElementsAre(0, 0, 0, 0, 0, 1));
  EXPECT_THAT(emptied.notes.warnings(), IsEmpty());
  const Read list("columns.x = {type = 'id_list', separator = '|', weight_separator = ':', missing = 'NA'}",
                  file_of("NA/NA:2|3:0,5"));
  EXPECT_THAT(list.block.columns[0].ids, ElementsAre(3));
  EXPECT_THAT(list.block.columns[0].weights, ElementsAre(0.5));
}

TEST(CellReader, ATypedValueReadsLikeItsText) {
  const RowFormat format = row_format("columns.x = {type = 'id', missing = '-1'}");
  CellReader reader(format, format.columns[0], {}, nullptr, {});
  EXPECT_EQ(reader.id(std::int64_t{-1}), std::nullopt);
  EXPECT_EQ(reader.id(std::int64_t{7}), reader.id("7.0"));
  EXPECT_EQ(reader.id(~std::uint64_t{0}), reader.id("18446744073709551615"));
}

constexpr std::string_view kNumbered =
    "columns.a = {type = 'label', from = '1'}\ncolumns.b = {type = 'id', from = '2'}";

TEST(TextRows, AHeaderIsFoundWhereColumnsGoByNumber) {
  for (const char* text : {"1,x\n0,5", "y,id\n1,x\n0,5", "Clicks of May\n\nclicked,item\r\n1,x\r\n0,5\r\n",
                           "# exported\ntrue,x\nfalse,5\n", "sep=;\n1;x\n0;5\n"}) {
    EXPECT_THAT(Read(kNumbered, text).block.columns[0].numbers, ElementsAre(1, 0)) << text;
  }
  EXPECT_THAT(refusal_of(kNumbered, "0,1,2\n1,5,6\n"), HasSubstr("line 1: cannot tell whether"));
  EXPECT_THAT(refusal_of(kNumbered, "oops,7\n1,5\n"), HasSubstr("set data.header"));
  EXPECT_THAT(refusal_of("columns.b = {type = 'id', from = '1..2'}", "a,b\nc,d\n"), HasSubstr("cannot tell"));
  EXPECT_THAT(refusal_of(fmt::format("header = false\n{}", kNumbered), "label,id\n1,5\n"),
              HasSubstr("if this line is a header, set data.header = true"));
  const Read beheaded(fmt::format("header = true\n{}", kNumbered), "1,x\n0,5\n");
  EXPECT_EQ(beheaded.block.rows, 1);
  EXPECT_THAT(beheaded.notes.warnings(), ElementsAre(HasSubstr("set data.header = false")));
}

TEST(TextRows, NamesMatchWhateverTheirCaseSpacesAndTypes) {
  const Read read("columns.x = {type = 'number', from = ['item_id', 'I09..I10']}",
                  "i10\tItem ID:token\t i09 \t\n1\t2\t3\t\t\n");
  EXPECT_THAT(read.block.columns[0].numbers, ElementsAre(2, 3, 1));
}

TEST(TextRows, SkippedRowsAreCountedAndLeaveNoOtherTrace) {
  constexpr std::string_view kKeys = R"(bad_rows = "skip"
    columns = {a = {type = "time"}, b = {type = "id"}, c = {type = "label"}})";
  const std::string good = "2024-01-31,5,1\n";
  const std::string text =
      "a,b,c\n" + good + "17,NA,maybe\n" + good + "short\n" + good + "2024-01-31,\"open,1\n" + good;
  for (const std::size_t piece : {1, 20, 1000}) {
    const Read read(kKeys, text, piece);
    EXPECT_THAT(read.block.columns[1].ids, ElementsAre(5, 5, 5, 5));
    EXPECT_THAT(read.notes.warnings(),
                ElementsAre(HasSubstr("skipped 3 bad rows; the first is rows.csv, line 3, column 3 (c)")));
  }
  EXPECT_THAT(refusal_of(kKeys, "a,b,c\nx\ny\n" + good), HasSubstr("2 of 3 rows are bad"));
  EXPECT_THAT(refusal_of(kKeys, "a,b,c\n" + good + std::string(3, '\0')),
              HasSubstr("line 3: found a zero byte"));
}

TEST(TextRows, TheFirstBadRowIsNamedWhateverItsColumn) {
  std::string text = "a,b,note\n1,1,\"two\r\nlines\"\n";
  for (int row = 0; row < 300; ++row) {
    text += "1,1,\n";
  }
  text += "1,x,\nx,1,\n1\n";
  EXPECT_THAT(refusal_of("columns = {a = {type = 'label'}, b = {type = 'number'}}", text),
              HasSubstr("line 304, column 2 (b)"));
}

TEST(TextRows, ARowHasAtMostOneMebibyte) {
  const std::string long_cell(DelimitedReader::kLongestRow, 'x');
  EXPECT_THAT(refusal_of(kNumbered, "1,5\n0," + long_cell + "\n1,5\n"),
              HasSubstr("line 2: the row is longer"));
  EXPECT_THAT(refusal_of(kNumbered, long_cell + long_cell), HasSubstr("line 1: the row is longer"));
  std::string unclosed = "1,5\n0,\"x\n";
  constexpr Index kRows = 1100;
  for (Index row = 0; row < kRows; ++row) {
    unclosed += "1," + std::string(1000, 'x') + '\n';
  }
  unclosed += "1,x\"\n";
  EXPECT_THAT(refusal_of(kNumbered, unclosed), HasSubstr("line 2: a quote opens"));
  EXPECT_EQ(Read(fmt::format("bad_rows = 'skip'\n{}", kNumbered), unclosed).block.rows, kRows + 2);
}

std::string random_letters(RandomKey key, std::string_view alphabet, Index longest) {
  std::string text;
  for (Index left = key.below(0, longest + 1); left > 0; --left) {
    text += alphabet[key.below(left, count_of(alphabet))];
  }
  return text;
}

std::string random_cell(RandomKey key, bool is_number, char delimiter) {
  const std::vector<std::string> odd_numbers{"NA", "-0", "1.5", "+2", " 3", "4 ", "1e3", "-", "x"};
  const std::vector<std::string> odd_ids{"7.0",       "-5",       "é",   "\xe9", "\u00a0a", "a b",
                                         " a",        "a\t",      "a\"", "\"\"", "\"a\" b", "\"a\"\"\"",
                                         "\"\"\"a\"", "\"a\nb\"", "n",   "NA"};
  const Index form = key.below(-1, 40);
  std::string cell = random_letters(key, "0123456789", form % 4 == 0 ? 21 : 9);
  if (form == 0) {
    const std::vector<std::string>& odd = is_number ? odd_numbers : odd_ids;
    return odd[key.below(-2, count_of(odd))];
  }
  if (form < 12) {
    cell = is_number ? (cell.empty() ? "" : '-' + cell) : random_letters(key, "019:af", form == 1 ? 80 : 10);
  } else if (form == 12 && !is_number) {
    return fmt::format("\"{} {}\"", cell, delimiter);
  }
  return key.below(-3, 8) == 0 ? '"' + cell + '"' : cell;
}

// With the general splitter and the general reading of cells, a row at a time.
RowBlock read_slowly(const RowFormat& format, std::string_view text) {
  RowBlock block = format.empty_block();
  CellReader number(format, format.columns[0], {}, nullptr, {});
  CellReader id(format, format.columns[1], {}, nullptr, {});
  DelimitedReader reader(std::make_unique<MemorySource>("rows.csv", text), format.delimiter);
  for (reader.next(); reader.next();) {
    const Cells cells = reader.cells();
    if (cells.size() < 5 || filled_width(cells) > 5 || cells[1] == "n1") {
      continue;
    }
    try {
      const std::array numbers{number.number(cells[1]), number.number(cells[3])};
      const std::array ids{id.id(cells[0]), id.id(cells[4])};
      for (std::size_t i = 0; i < 2; ++i) {
        block.columns[0].numbers.push_back(numbers[i]);
        RowColumn& column = block.columns[i + 1];
        column.ids.resize(column.ids.size() + (ids[i] ? 1 : 0), ids[i].value_or(0));
        column.offsets.push_back(count_of(column.ids));
      }
      ++block.rows;
    } catch (const InputError&) {
      continue;
    }
  }
  return block;
}

TEST(TextRows, TheQuickPathAgreesWithTheGeneralOne) {
  for (Index seed = 0; seed < 24; ++seed) {
    const char delimiter = ",\t;"[seed % 3];
    const char* line_break = std::array{"\n", "\r\n", "\r", "\n"}[seed % 4];
    const std::string header = fmt::format("n{0}n1{0}unused{0}n2{0}m{1}", delimiter, line_break);
    std::string text = header;
    for (Index row = 0; row < 600; ++row) {
      const RandomKey key = RandomKey(seed).with(row);
      const Index form = key.below(-1, 50);
      const Index width = form < 4 ? 4 + form : 5;
      for (Index place = 0; place < width; ++place) {
        const bool is_empty = form == 4 || (form == 3 && place >= 5);
        text +=
            is_empty ? (row % 2 == 0 ? "" : "\"\"") : random_cell(key.with(place), place % 2 == 1, delimiter);
        text += place + 1 < width ? std::string(1, delimiter) : line_break;
      }
      text += form == 5 ? header : "";
    }
    const RowFormat format = row_format(fmt::format(R"(bad_rows = "skip"
      delimiter = "{}"
      columns = {{a = {{type = "number", from = "n1..n2"}}, b = {{type = "id", from = ["n", "m"]}}}})",
                                                    delimiter));
    const RowBlock want = read_slowly(format, text);
    ASSERT_GT(want.rows, 500);
    RowNotes notes;
    ASSERT_EQ(printed(parse_in_pieces(format, text, text.size(), {}, nullptr)), printed(want)) << seed;
    ASSERT_EQ(printed(parse_in_pieces(format, text, 50 + 40 * seed, {}, &notes)), printed(want)) << seed;
  }
}

TEST(RowNotes, DamagedTextIsRefused) {
  const std::string packed = Read(kNumber, file_of("0,5")).notes.serialized();
  for (std::size_t size = 0; size < packed.size(); ++size) {
    EXPECT_THAT(refusal([&] { RowNotes::from_serialized(packed.substr(0, size)); }), HasSubstr("damaged"));
  }
}

}  // namespace
}  // namespace shoal::testing
