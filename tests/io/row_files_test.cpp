#include "shoal/io/stream/row_files.h"

#include <gmock/gmock.h>

#include "io/row_fixtures.h"
#include "io/text_fixtures.h"
#include "shoal/io/ids.h"
#include "support/refusal.h"
#include "support/scratch_folder.h"

namespace shoal::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using Type = ColumnSpec::Type;

class RowReading : public ::testing::Test {
 protected:
  Surveyed survey(std::string_view text) const {
    return read_rows({folder_.write("rows.csv", text)}, format_);
  }
  RowBlock read(std::string_view text) const { return survey(text).rows; }

  std::string refusal_of(std::string_view text) const {
    return refusal([&] { survey(text); });
  }

  ScratchFolder folder_;
  RowFormat format_{{{"label", Type::label, {"label"}}, {"id", Type::id, {"id"}}}};
};

TEST_F(RowReading, EveryInt64IsAnIdAndAnEmptyCellIsNone) {
  const RowBlock rows =
      read("id,other,label\n0,a,1\n-1,b,0\n,c,TRUE\n-9223372036854775808,,false\n7.0,d,1.0\n007,e,0\n");
  EXPECT_THAT(rows.columns[0].numbers, ElementsAre(1, 0, 1, 0, 1, 0));
  EXPECT_THAT(rows.columns[1].offsets, ElementsAre(0, 1, 2, 2, 3, 4, 5));
  EXPECT_THAT(rows.columns[1].ids,
              ElementsAre(0, -1, std::numeric_limits<Id>::min(), 7, parse_id("007")->id));
}

TEST_F(RowReading, FilesAsPeopleSaveThemReadLikeCleanOnes) {
  const std::string clean = "label,id\n1,5\n0,\n1,x\n";
  const std::uint64_t want = survey(clean).fingerprint;
  for (const std::string& text : std::vector<std::string>{
           gzip(clean),
           utf16(u"\ufefflabel\tid\r\n1\t5\r\n0\t\r\n1\tx", false),
           "Clicks of May;;\n\n Label ;ID;\n1,0;\"5\";\n;;\n0,0;;\n1,0;x;\n",
           ",label,id\n0,True,5.0\n1,False,\n,label,id\n0,True,x\n",
       }) {
    EXPECT_EQ(survey(text).fingerprint, want) << text;
  }
  for (const char* other : {"label,id\n1,5\n0,x\n1,\n", "label,id\n1,5\n1,\n1,x\n", "label,id\n1,5\n0,\n"}) {
    EXPECT_NE(survey(other).fingerprint, want) << other;
  }
}

TEST_F(RowReading, ColumnsGoByNumberWithoutAHeader) {
  format_.header = false;
  EXPECT_THAT(refusal_of("1,5\n"), HasSubstr("set data.columns.label.from to a number"));
  format_.columns[0].from = {"1"};
  format_.columns[1].from = {"3"};
  EXPECT_THAT(read("1,a,\n0,b,6\n").columns[1].offsets, ElementsAre(0, 0, 1));
  EXPECT_THAT(refusal_of("1,5\n"),
              HasSubstr("data.columns.id.from is 3, but the columns are numbered 1 to 2"));
}

TEST_F(RowReading, ListsMayBeEmptyWeightedOrInBrackets) {
  format_.columns[1] = {"id", Type::id_list, {"id"}, ","};
  const RowColumn plain = read("label;id\n1;3,4,3\n0;\n0;[]\n1;['5', \"6\"]\n1;7,,\n").columns[1];
  EXPECT_THAT(plain.offsets, ElementsAre(0, 3, 3, 3, 5, 6));
  EXPECT_THAT(plain.ids, ElementsAre(3, 4, 3, 5, 6, 7));

  format_.columns[1] = {"id", Type::id_list, {"id"}, "|", ":"};
  const RowColumn weighted = read("label,id\n1,3:0.5|a:b:-2\n0,\n").columns[1];
  EXPECT_THAT(weighted.ids, ElementsAre(3, parse_id("a:b")->id));
  EXPECT_THAT(weighted.weights, ElementsAre(0.5, -2));
  EXPECT_THAT(refusal_of("label,id\n1,3:1|4\n"), HasSubstr("line 2, column 2 (id): the entry"));
  for (const char* weight : {"x", "nan", "1e99", ""}) {
    EXPECT_THAT(refusal_of(fmt::format("label,id\n1,3:{}\n", weight)), HasSubstr("not a finite number"));
  }
}

TEST_F(RowReading, TheWholeColumnSettlesHowTimesAreRead) {
  format_.columns[1] = {"time", Type::time, {"time"}};
  const auto times = [&](std::string_view first, std::string_view second) {
    return read(fmt::format("label,time\n1,{}\n0,{}\n", first, second)).columns[1].times;
  };
  constexpr std::int64_t kFebruary = 1'706'745'600;
  constexpr std::int64_t kDay = 86'400;
  EXPECT_THAT(times("2024-02-01T00:00:05Z", "1706745600250"), ElementsAre(kFebruary + 5, kFebruary));
  EXPECT_THAT(times("01/02/2024", "13/02/2024"), ElementsAre(kFebruary, kFebruary + 12 * kDay));
  EXPECT_THAT(times("20240201", "20240202"), ElementsAre(kFebruary, kFebruary + kDay));
  EXPECT_THAT(times("20240201", "5"), ElementsAre(20'240'201, 5));
  EXPECT_EQ(survey("label,time\n1,20240201\n").fingerprint, survey("label,time\n1,2024-02-01\n").fingerprint);
  EXPECT_THAT(refusal_of("label,time\n1,01/02/2024\n"), HasSubstr("the day or the month first"));
  EXPECT_THAT(refusal_of("label,time\n1,\n"), HasSubstr("column 2 (time): the cell is empty"));
}

TEST_F(RowReading, BadInputIsRefusedWithItsPlace) {
  for (const auto& [text, message] : std::vector<std::pair<std::string, std::string>>{
           {"", "rows.csv has no rows"},
           {"label,id\n", "rows.csv has no rows"},
           {"Title\nlabel,item\n1,2\n", "rows.csv, line 2: found no column"},
           {"1,2\n0,3\n", "data.header = false"},
           {"label,ID,Id\n1,2,3\n", "may be column 2 or 3"},
           {"label,id\n1,2\n-1,3\n", "rows.csv, line 3, column 1 (label)"},
           {"label,id\n1,2\n,3\n", "line 3, column 1 (label): the cell is empty"},
           {"label,id\n1,2\n1\n", "line 3: the row has 1 cell where the header has 2"},
           {"label,id\n1,2\n1,2,3\n", "line 3: the row has 3 cells"},
           {"label,id\n1,\"2\n3\"\n", "spans lines"},
           {"label,id\n1,\"2\n0,3\"\n", "line 2: a quote opens and closes on line 3"},
       }) {
    EXPECT_THAT(refusal_of(text), HasSubstr(message));
  }
}

TEST_F(RowReading, IdsThatStandForManyGetOneWarning) {
  EXPECT_THAT(survey("label,id\n1,x\n1,NA\n0,null\n").warnings, ElementsAre(HasSubstr("line 3")));
  EXPECT_THAT(survey("label,id\n1,1.2E+17\n").warnings, ElementsAre(HasSubstr("rounded")));
}

}  // namespace
}  // namespace shoal::testing
