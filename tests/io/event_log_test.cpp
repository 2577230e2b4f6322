#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>

#include "shoal/io/events/event_intake.h"
#include "shoal/io/ids.h"
#include "support/event_logs.h"
#include "support/refusal.h"
#include "support/scratch_folder.h"
#include "text_fixtures.h"

namespace shoal::testing {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Pair;
using ::testing::UnorderedElementsAre;

constexpr std::string_view kPlain = "2,30,900000300\n1,20,900000200\n2,10,900000100\n";

EventLog log_of(std::string_view bytes, const EventLogFormat& format = {},
                std::string_view name = "log.csv") {
  const ScratchFolder folder;
  return read_whole_log({folder.write(name, bytes)}, format);
}

std::string refusal_of(std::string_view bytes, const EventLogFormat& format = {},
                       std::string_view name = "log.csv") {
  return refusal([&] { log_of(bytes, format, name); });
}

void expect_plain_log(std::string_view bytes, const EventLogFormat& format = {}) {
  SCOPED_TRACE(bytes);
  const EventLog log = log_of(bytes, format);
  EXPECT_EQ(log.fingerprint, log_of(kPlain).fingerprint);
  EXPECT_THAT(log.warnings, IsEmpty());
}

std::string tied_rows(Id user, const std::vector<Id>& items) {
  std::string text;
  for (const Id item : items) {
    text += fmt::format("{},{},900000000\n", user, item);
  }
  return text;
}

TEST(EventLog, GroupsByUserAndOrdersByTime) {
  const EventLog log = log_of("2,30,300\n-1,20,200\n2,10,100\n2,30,300\n");
  EXPECT_THAT(log.users, ElementsAre(-1, 2));
  EXPECT_THAT(log.offsets, ElementsAre(0, 1, 4));
  EXPECT_THAT(log.items, ElementsAre(20, 10, 30, 30));
  EXPECT_THAT(log.times, ElementsAre(200, 100, 300, 300));
  EXPECT_THAT(log.catalogue, ElementsAre(10, 20, 30));
  EXPECT_THAT(log.item_names, IsEmpty());
}

TEST(EventLog, ReadsEveryMovieLensEdition) {
  expect_plain_log("2::30::5::900000300\n1::20::3.5::900000200\n2::10::1::900000100\n");
  expect_plain_log(xz("2\t30\t5\t900000300\n1\t20\t3\t900000200\n2\t10\t1\t900000100\n"));
  expect_plain_log(
      "userId,movieId,rating,timestamp\r\n2,30,5.0,900000300\r\n1,20,3.5,900000200\r\n2,10,1.0,"
      "900000100\r\n");
}

TEST(EventLog, ReadsWhatOtherProgramsSave) {
  const std::string rows(kPlain);
  expect_plain_log("user_id:token,item_id:token,timestamp:float\n" + rows);
  expect_plain_log("\ufeffUser ID,Product ID,Created At\n" + rows);
  expect_plain_log("Sales report,,\nMade on 2024-01-31\n\nuser,item,time\n" + rows);
  expect_plain_log("# version 2\n" + rows);
  expect_plain_log("# user,item,time\n" + rows);
  expect_plain_log("user,item,time,\n" + rows);
  expect_plain_log("2,30,900000300,\n1,20,900000200\n2,10,900000100,,\n");
  expect_plain_log(",ts,item,user\n0,900000300.0,30.0,2\n1,900000200.0,20.0,1\n2,900000100.0,10.0,2\n");
  expect_plain_log("user,item,time\n2,30,900000300\n\ufeffuser,item,time\n1,20,900000200\n2,10,900000100\n");
  expect_plain_log(utf16(u"\ufeff2\t30\t900000300\r\n1\t20\t900000200\r\n2\t10\t900000100\r\n", false));
}

TEST(EventLog, TakesColumnsByNameOrNumber) {
  const std::string rows = "900000300/x/30/2/\n900000200//20/1/y\n900000100/x/10/2/\n";
  const EventLogFormat by_number{
      .user_column = "4", .item_column = "3", .time_column = "1", .delimiter = "/"};
  expect_plain_log(rows, by_number);
  expect_plain_log("when/note/what/who/more\n" + rows, by_number);
  expect_plain_log("t1/note/what/Who/more\n" + rows,
                   {.user_column = "who", .item_column = "what", .time_column = "t1", .delimiter = "/"});
  expect_plain_log("0,1,2\n" + std::string(kPlain), {.header = true});
  EXPECT_THAT(log_of("0,1,2\n", {.header = false}).times, ElementsAre(2));
}

TEST(EventLog, JoinsFilesOfDifferentFormats) {
  const ScratchFolder folder;
  folder.write("part-1", gzip("time,user,item\n900000300,2,30\n"));
  folder.write("part-2", "");
  folder.write("part-3", zstd("1::20::4::900000200\n2::10::4::900000100\n"));
  const EventLog log = read_whole_log({folder.path() / "part-*"}, {});
  EXPECT_EQ(log.fingerprint, log_of(kPlain).fingerprint);
  EXPECT_THAT(log.warnings, ElementsAre(HasSubstr("part-2 has no events")));
}

TEST(EventLog, FingerprintSeesEveryPart) {
  for (const char* other :
       {"2,6,100\n3,7,200\n", "1,8,100\n3,7,200\n", "1,6,101\n3,7,200\n", "1,6,100\n1,7,200\n"}) {
    EXPECT_NE(log_of(other).fingerprint, log_of("1,6,100\n3,7,200\n").fingerprint) << other;
  }
}

TEST(EventLog, KeepsTheSpellingOfTextItems) {
  const EventLog log = log_of("#ann,\"Up, 2\",2024-01-01\n#ann,007,2024-01-02\n#ann,\"7\",2024-01-03\n");
  const Id title = parse_id("Up, 2").value().id;
  const Id code = parse_id("007").value().id;
  EXPECT_THAT(log.items, ElementsAre(title, code, 7));
  EXPECT_THAT(log.item_names, UnorderedElementsAre(Pair(title, "Up, 2"), Pair(code, "007")));
}

TEST(EventLog, RefusesTwoNamesForOneItem) {
  LogFindings findings;
  findings.name_item(5, "apple");
  findings.name_item(5, "apple");
  EXPECT_THAT(refusal([&] { findings.name_item(5, "pear"); }), HasSubstr("both have the id 5"));
}

TEST(EventLog, ShufflesTiesBySeedAndUserAlone) {
  std::vector<Id> ascending(40);
  std::iota(ascending.begin(), ascending.end(), 1);
  const std::vector<Id> descending(ascending.rbegin(), ascending.rend());
  const std::vector<Id> shuffled = log_of(tied_rows(1, ascending)).items;
  EXPECT_TRUE(std::ranges::is_permutation(shuffled, ascending));
  EXPECT_NE(shuffled, ascending);
  EXPECT_EQ(log_of(tied_rows(1, descending)).items, shuffled);
  EXPECT_NE(log_of(tied_rows(2, ascending)).items, shuffled);
  EXPECT_NE(log_of(tied_rows(1, ascending), {.seed = 1}).items, shuffled);
  EXPECT_EQ(log_of(tied_rows(1, descending), {.ties = Ties::file_order}).items, descending);
}

TEST(EventLog, OrdersWithinASecond) {
  const EventLog log = log_of("1,4,900000000004\n1,2,900000000002\n1,3,900000000003\n1,1,900000000001\n");
  EXPECT_THAT(log.items, ElementsAre(1, 2, 3, 4));
  EXPECT_THAT(log.times, ::testing::Each(900'000'000));
}

TEST(EventLog, NamesTheBadRow) {
  EXPECT_THAT(refusal_of("1,2,3\n\n,2,3\n"),
              HasSubstr("log.csv, line 3, column 1 (the user): the cell is empty"));
  EXPECT_THAT(refusal_of("1,2,3\n1,\"\",3\n"), HasSubstr("line 2, column 2 (the item): the cell is empty"));
  EXPECT_THAT(refusal_of("1,2,3\n1,2,\x1b[0m\n"), HasSubstr("(the time): \"\\u001B[0m\" is not a time"));
  EXPECT_THAT(refusal_of("1,2,3\n1,2\n"), HasSubstr("line 2: the row has 2 cells where the first row has 3"));
  EXPECT_THAT(refusal_of("1,\"2\n2\",3\n"), HasSubstr("spans lines"));
  EXPECT_THAT(refusal_of("1,\"2,3\n1,2\",3\n"), HasSubstr("a quote opens and closes on line 2"));
}

TEST(EventLog, NeverDropsABadFirstRow) {
  EXPECT_THAT(refusal_of("u1,i1,oops\nu1,i2,5\n"), AllOf(HasSubstr("line 1"), HasSubstr("data.header")));
  EXPECT_THAT(refusal_of("1,2\n1,2,3\n1,2,4\n"), HasSubstr("line 1"));
  EXPECT_THAT(refusal_of("1,2,4.5,\n1,3,2.0,\n"),
              HasSubstr("line 1, column 4 (the time): the cell is empty"));
}

TEST(EventLog, AllowsAnExtraCellOnlyWhereNothingCanHaveShifted) {
  const EventLog log = log_of("1,2,5,900000000\n1,3,5,900000001,1");
  EXPECT_THAT(log.items, ElementsAre(2, 3));
  EXPECT_THAT(log.warnings, ElementsAre(HasSubstr("line 2: ignored the extra cell \"1\"")));
  for (const char* row :
       {"1,3,3,5,900000001", "1,Up,2,123456789,900000001", "1,3,5,9000000011,4,5,900000002"}) {
    EXPECT_THAT(refusal_of(fmt::format("1,2,5,900000000\n{}\n", row)), HasSubstr("line 2: the row has"));
  }
}

TEST(EventLog, NamesTheKeyThatSettlesTheLayout) {
  EXPECT_THAT(refusal_of("who,item,time\n1,2,3\n"),
              AllOf(HasSubstr("\"who\""), HasSubstr("data.user_column")));
  EXPECT_THAT(refusal_of("user,item,rating\n1,2,3\n"), HasSubstr("data.time_column"));
  EXPECT_THAT(refusal_of("user,item,date,time\n"), HasSubstr("may be in column 3"));
  EXPECT_THAT(refusal_of("user,item,time\n", {.item_column = "sku"}),
              HasSubstr("data.item_column is \"sku\""));
  EXPECT_THAT(refusal_of(kPlain, {.item_column = "sku", .header = false}), HasSubstr("give a number"));
  EXPECT_THAT(refusal_of(kPlain, {.user_column = "0"}), HasSubstr("numbered 1 to 3"));
  EXPECT_THAT(refusal_of(kPlain, {.user_column = "2"}), HasSubstr("three different"));
  EXPECT_THAT(refusal_of("1^2^3\n"), HasSubstr("data.delimiter"));
  EXPECT_THAT(refusal_of("0,1,2\n1,2,3\n"), HasSubstr("data.header"));
}

TEST(EventLog, RefusesFilesWithoutEvents) {
  EXPECT_THAT(refusal_of(""), HasSubstr("log.csv has no events"));
  EXPECT_THAT(refusal_of("user,item,time\n"), HasSubstr("log.csv has no events"));
  EXPECT_THAT(refusal_of("1::A Film (1999)::Drama|War\n", {}, "movies.dat"),
              HasSubstr("events in ratings.dat"));
  EXPECT_THAT(refusal_of("1::M::30::4::12345\n", {}, "users.dat"), HasSubstr("events in ratings.dat"));
}

TEST(EventLog, WarnsOfLikelyMistakes) {
  EXPECT_THAT(log_of("NA,1,100\n").warnings, ElementsAre(HasSubstr("user is \"NA\"")));
  EXPECT_THAT(log_of("1,1.23457E+11,100\n").warnings, ElementsAre(HasSubstr("rounded by a spreadsheet")));
  EXPECT_THAT(log_of("1,2,4.5\n1,3,2\n").warnings, ElementsAre(HasSubstr("as ratings do")));
}

}  // namespace
}  // namespace shoal::testing
