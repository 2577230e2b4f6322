// An input's first byte picks the job's keys, and the rest is the file.
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>

#include "../io/text_fixtures.h"
#include "../support/row_text.h"
#include "shoal/io/events/event_log.h"
#include "shoal/io/row_finishing.h"
#include "shoal/io/text_source.h"
#include "targets.h"

namespace shoal::testing {
namespace {

using namespace std::string_literals;

// The path of a file in memory, which each call fills anew.
std::string file_with(std::string_view bytes) {
  static const int descriptor = memfd_create("input", 0);
  ensure(
      ftruncate(descriptor, 0) == 0 && pwrite(descriptor, bytes.data(), bytes.size(), 0) == count_of(bytes),
      "cannot write the input");
  return fmt::format("/proc/self/fd/{}", descriptor);
}

const RowFormat& format_picked_by(unsigned char choice) {
  constexpr std::string_view kNamed = R"(
    columns.label = {type = "label"}
    columns.w = {type = "weight"}
    columns.n = {type = "number", from = "n1..n2", log1p = true, standardize = true}
    columns.b = {type = "bucket", from = "n1..n2", boundaries = [0, 2], missing = "?"}
    columns.id = {type = "id"}
    columns.tags = {type = "id_list", separator = "|", weight_separator = ":", missing = "NA"}
    columns.pair = {type = "cross", of = ["tags", "b.2", "tags"]}
    columns.time = {type = "time"})";
  constexpr std::string_view kNumbered = R"(
    columns.label = {type = "label", from = "1", positive_from = 1}
    columns.n = {type = "number", from = "2"}
    columns.id = {type = "id", from = "3..4"}
    columns.list = {type = "id_list", from = "4", separator = ","})";
  static const std::vector<RowFormat> formats = [&] {
    std::vector<RowFormat> all;
    for (const char* keys : {"", "bad_rows = 'skip'", "delimiter = ' '", "delimiter = '::'"}) {
      all.push_back(row_format(fmt::format("{}\n{}", keys, kNamed)));
      all.push_back(row_format(fmt::format("{}\n{}", keys, kNumbered)));
    }
    return all;
  }();
  return formats[choice % formats.size()];
}

void check_finished(const RowBlock& block) {
  for (const RowColumn& column : block.columns) {
    const bool has_bags = column.kind == Field::Kind::bags;
    ensure(
        count_of(column.numbers) == (column.kind == Field::Kind::numbers ? block.rows * column.width : 0) &&
            count_of(column.times) == (column.kind == Field::Kind::times ? block.rows : 0) &&
            count_of(column.offsets) == (has_bags ? block.rows : 0) + 1 &&
            column.offsets.back() == count_of(column.ids) &&
            column.weights.size() == (column.weighted ? column.ids.size() : 0),
        "a column has the wrong size");
    for (const std::vector<float>* numbers : {&column.numbers, &column.weights}) {
      ensure(std::ranges::all_of(*numbers, [](float x) { return std::isfinite(x); }),
             "a number is not finite");
    }
  }
}

// Which cell a message takes as its example may depend on the cuts, where a column has several sources.
std::string verdict(const RowNotes& notes, Index rows) {
  try {
    const RowReading reading = notes.settle(rows);
    return fmt::format("{} {} {}", reading.times.day_first, reading.times.compact_dates,
                       fmt::join(reading.decimal_commas, " "));
  } catch (const InputError&) {
    return "open";
  }
}

// The rows and what the notes say, or the refusal.
std::string outcome(const RowFormat& format, std::string_view text, std::size_t piece) {
  try {
    RowNotes notes;
    const RowBlock block = parse_in_pieces(format, text, piece, {}, &notes);
    return fmt::format("{}\n{} {} {} {}", printed(block), verdict(notes, block.rows), notes.oddities.size(),
                       notes.skipped_rows, notes.first_skipped);
  } catch (const InputError& error) {
    return error.what();
  }
}

bool read_rows(std::string_view input) {
  if (input.empty()) {
    return false;
  }
  const auto choice = static_cast<unsigned char>(input.front());
  const RowFormat& format = format_picked_by(choice);
  try {
    // Compressed bytes may stand for very many.
    std::string text(std::size_t{1} << 14U, '\0');
    text.resize(open_text(file_with(input.substr(1)))->read(text));
    ensure(outcome(format, text, text.size()) == outcome(format, text, choice / 2 + 1),
           "the outcome depends on how the text is cut");

    RowNotes notes;
    const Index rows = parse_in_pieces(format, text, text.size(), {}, &notes).rows;
    RowBlock block = parse_in_pieces(format, text, text.size(), notes.settle(rows), nullptr);
    ensure(block.rows == rows, "the second pass has other rows");
    NumberStatistics statistics(format);
    statistics.add(format, block);
    RowFinisher(format, statistics).finish(block);
    check_finished(block);
    return true;
  } catch (const InputError&) {
    return false;
  }
}

bool read_events(std::string_view input) {
  if (input.empty()) {
    return false;
  }
  const auto choice = static_cast<unsigned char>(input.front());
  EventLogFormat format;
  format.header = choice % 4 < 2 ? std::nullopt : std::optional(choice % 4 == 3);
  format.time_column = choice % 8 < 4 ? "" : "3";
  if (choice % 16 >= 8) {
    format.features.columns = {{.name = "rating", .type = ColumnSpec::Type::number, .from = {"3"}},
                               {.name = "who", .type = ColumnSpec::Type::id, .from = {"1"}}};
  }
  DataCache cache("");
  const auto check = [](Id /*user*/, const Events& events) {
    for (Index event = 1; event < events.count; ++event) {
      ensure(events.time(event - 1) <= events.time(event), "a user's events are out of order");
    }
  };
  try {
    read_event_log(*make_solo_communicator(), {file_with(input.substr(1))}, format, {cache}, check);
    return true;
  } catch (const InputError&) {
    return false;
  }
}

std::vector<std::string> words_of_files() {
  // clang-format off
  return {"\"", "\"\"", ",", ";", "\t", " ", "|", ":", "::", "\n", "\r", "\r\n", "\0"s, "#", "sep=;\n", "[", "]",
          "\ufeff", "\u00a0", "\u2212", "\xe9", "NA", "nan", "-inf", "true", "-0", "007", "7.0", "1,234", "1.234",
          "0,5", "1e39", "3e38", "-3e38", "1e-45", "1.2E+17", "1e999", "99999999", "-9223372036854775808",
          "18446744073709551616", "01/02/2024", "20240131", "31-Jan-2024 3:30 PM", "9999-12-31T23:59:60+23:59"};
  // clang-format on
}

}  // namespace

const FuzzTarget& text_target() {
  static const std::string named =
      "label,w,n1,n2,id,tags,time,other\n"
      "1,1,3,-1,68fd1e64,a:1|b:0.5,1706715000,some text\n"
      "0,0.5,,2.5,17,,2024-01-31 15:30,\"two\nlines\"\n"
      "yes,2,NA,1e3,\"x\"\"y\",NA:1,1706715000250,\n"
      "0,1,12345678,0,,7:2,1706715001,a cell that is long enough to fill a vector register or two of any "
      "kind\n";
  static const std::string numbered =
      "1\t5\t68fd1e64\t3,4\n0\t\t80e26c9b\t\n0\t-1\t\t['a', 'b']\n1\t0,5\t12\t9\n"
      "0\t7\t05db9164\tfb936136\n1\t1\t2\ta cell that is long enough to fill a vector register or two\n";
  static const FuzzTarget target{
      read_rows,
      {"\x00"s + named, "\x12" + named, "\x21" + numbered, "\x83" + numbered, "\x08" + gzip(named),
       "\x09" + xz(numbered), "\x0b" + zstd(numbered), "\x05 1  2 a \"b c\"\n0 3 d e\n",
       "\x07"s + "1::2::a:b::c\r",
       "\x11" + utf16(u"\ufeffTitle;;;\r\nClick;N;A;B\r\n1;1.234,5;é;\U0001f41f\r\n;;;\r\n", false)},
      words_of_files()};
  return target;
}

const FuzzTarget& events_target() {
  static const std::string plain = "1::10::5::978300760\n1::11::3::978302109\n2::10::4::978301968\n";
  static const FuzzTarget target{
      read_events,
      {"\x00"s + plain, "\x02" + gzip(plain),
       "\x01Title\nUser ID;item;Date\r\na;\"x;y\";13/02/2024 3:30 PM\r\nb;z;01/02/2024\r\n",
       "\x07user_id:token\titem_id:token\twhen\n1\t2\t2024-01-31T15:30:00.25+05:30\n1\t3\t1706715000250\n",
       "\x00"s + utf16(u"\ufeffuser,item,ts\n1,é,20240131\n", true)},
      words_of_files()};
  return target;
}

}  // namespace shoal::testing
