#include "shoal/io/timestamp.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "shoal/io/events/raw_event.h"
#include "support/refusal.h"

namespace shoal::testing {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

constexpr std::int64_t kDay = 86'400;
constexpr std::int64_t kJanuary31 = 1'706'659'200;  // 2024-01-31T00:00:00Z
constexpr std::int64_t kAfternoon = 1'706'715'000;  // 2024-01-31T15:30:00Z

std::vector<std::int64_t> column_of(const std::vector<std::string_view>& cells) {
  TimeSurvey survey;
  for (std::size_t row = 0; row < cells.size(); ++row) {
    survey.add(cells[row], parse_time(cells[row]), [row] { return fmt::format("line {}", row + 1); });
  }
  const TimeReading reading = survey.settle();
  std::vector<std::int64_t> seconds;
  for (const std::string_view cell : cells) {
    seconds.push_back(UnsettledTime(parse_time(cell)).as(reading).seconds);
    EXPECT_EQ(seconds.back(), reading.of(parse_time(cell)).seconds);
  }
  return seconds;
}

std::string refusal_of(const std::vector<std::string_view>& cells) {
  return refusal([&] { column_of(cells); });
}

TEST(Times, ReadsOneMomentInManyForms) {
  for (const char* cell : {"1706715000",
                           "1706715000.0",
                           "1706715000.000",
                           "1.706715e+09",
                           "1.706715E9",
                           "1.706715000000000000e+09",
                           "1,706,715,000",
                           "1.706.715.000",
                           "1706715000000",
                           "1706715000000.0",
                           "1706715000000000",
                           "1706715000000000000",
                           "2024-01-31T15:30:00Z",
                           "2024-01-31 15:30",
                           "2024-01-31 15:30:00 UTC",
                           "2024-01-31T21:00:00+05:30",
                           "2024-01-31 07:30:00 -0800",
                           "2024-02-01 00:30:00+09",
                           "2024/1/31 15:30:00",
                           "20240131T153000Z",
                           "202401311530",
                           "20240131153000",
                           "31.01.2024 15:30",
                           "31/01/2024 15:30",
                           "1/31/2024 3:30:00 PM",
                           "31-Jan-2024 15:30",
                           "January 31, 2024 15:30"}) {
    EXPECT_THAT(column_of({cell}), ElementsAre(kAfternoon)) << cell;
  }
}

TEST(Times, KeepsFractionsExactly) {
  for (const char* cell :
       {"1706715000.25", "1706715000250", "1706715000250000000", "2024-01-31T15:30:00.25Z"}) {
    EXPECT_EQ(parse_time(cell).time, (Timestamp{kAfternoon, 250'000'000})) << cell;
  }
  EXPECT_EQ(parse_time("1706715000999999999").time, (Timestamp{kAfternoon, 999'999'999}));
  EXPECT_EQ(parse_time("-1.25").time, (Timestamp{-2, 750'000'000}));
}

TEST(Times, KnowsTheCalendar) {
  EXPECT_THAT(
      column_of({"1970-01-01", "1969-12-31", "2024-02-29", "1/31/2024 12:00 AM", "2024-01-30T24:00:00"}),
      ElementsAre(0, -kDay, kJanuary31 + 29 * kDay, kJanuary31, kJanuary31));
}

TEST(Times, RefusesWhatIsNoTime) {
  for (const char* cell : {"nan", "inf", "-", ".", "1e", "12:30:00", "978,300", "2023-02-29", "2024-13-01",
                           "2024-01", "2024-01-31 25:00", "2024-01-31 15:61", "2024-01-31 15:30 CST",
                           "2024-01-31T", "01/02/24", "13/13/2024"}) {
    EXPECT_THAT(refusal_of({cell}), AllOf(HasSubstr(cell), HasSubstr("is not a time"))) << cell;
  }
}

TEST(Times, RefusesNumbersOfUnclearMeaning) {
  for (const char* cell :
       {"50000000000", "-50000000000000", "50000000000000", "1e999", "99999999999999999999999"}) {
    EXPECT_THAT(refusal_of({cell}), HasSubstr("no clear unit")) << cell;
  }
  EXPECT_THAT(refusal_of({"1.71E+09"}), HasSubstr("has rounded"));
  EXPECT_THAT(refusal_of({"45322", "45323.5"}), HasSubstr("day numbers"));
}

TEST(TimeColumn, TakesCompactDatesOnlyIfAllCellsAreSuch) {
  EXPECT_THAT(column_of({"20240131", "20240201.0"}), ElementsAre(kJanuary31, kJanuary31 + kDay));
  EXPECT_THAT(column_of({"2024013101"}), ElementsAre(kJanuary31 + 3600));
  EXPECT_THAT(column_of({"20240131", "5", "20240201"}), ElementsAre(20240131, 5, 20240201));
}

TEST(TimeColumn, LetsOneDateTellTheOrderOfAll) {
  EXPECT_THAT(column_of({"01/02/2024", "31/01/2024"}), ElementsAre(kJanuary31 + kDay, kJanuary31));
  EXPECT_THAT(column_of({"02/01/2024", "01/31/2024"}), ElementsAre(kJanuary31 + kDay, kJanuary31));
  EXPECT_THAT(refusal_of({"01/01/2024", "01/02/2024"}), AllOf(HasSubstr("line 2"), HasSubstr("year first")));
  EXPECT_THAT(refusal_of({"31/01/2024", "01/31/2024"}), AllOf(HasSubstr("line 1"), HasSubstr("line 2")));
}

TEST(TimeColumn, MixesUnitsOnlyWhereEachIsClear) {
  EXPECT_THAT(column_of({"1706715000", "1706715000000"}), ElementsAre(kAfternoon, kAfternoon));
  EXPECT_THAT(refusal_of({"1706715000000", "5000"}), HasSubstr("line 2: the time \"5000\" does not go with"));
  EXPECT_THAT(refusal_of({"2024-01-31", "20240201"}), HasSubstr("one form"));
}

}  // namespace
}  // namespace shoal::testing
