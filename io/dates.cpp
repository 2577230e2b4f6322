#include "shoal/io/dates.h"

#include <algorithm>
#include <array>
#include <chrono>

#include "shoal/io/text.h"

namespace shoal {
namespace {

constexpr int kMinute = 60;
constexpr int kHour = 60 * kMinute;
constexpr std::int64_t kDay = std::int64_t{24} * kHour;

// Reads from left to right. A failure is remembered, so that a grammar reads as a plain list of steps.
class Scanner {
 public:
  explicit Scanner(std::string_view text) : rest_(text) {}

  bool succeeded() const { return !failed_ && rest_.empty(); }
  bool at_end() const { return rest_.empty(); }
  void expect(bool condition) { failed_ = failed_ || !condition; }

  std::size_t digits_ahead() const {
    return static_cast<std::size_t>(std::find_if_not(rest_.begin(), rest_.end(), is_digit) - rest_.begin());
  }

  // Takes `word`, which is in lower case, if it comes next in any case.
  bool take(std::string_view word) {
    const bool found = std::ranges::equal(rest_.substr(0, word.size()), word, {}, to_lower);
    rest_.remove_prefix(found ? word.size() : 0);
    return found;
  }

  // The one of `letters` that was taken, or zero.
  char take_one_of(std::string_view letters) {
    if (rest_.empty() || letters.find(rest_.front()) == std::string_view::npos) {
      return '\0';
    }
    const char letter = rest_.front();
    rest_.remove_prefix(1);
    return letter;
  }

  void skip_spaces() {
    while (take(" ") || take("\u00a0") || take("\u202f")) {
    }
  }

  int number(std::size_t fewest_digits, std::size_t most_digits) {
    const std::size_t size = std::min(digits_ahead(), most_digits);
    expect(size >= fewest_digits);
    int value = 0;
    for (const char digit : rest_.substr(0, size)) {
      value = value * 10 + (digit - '0');
    }
    rest_.remove_prefix(size);
    return value;
  }

  int nanoseconds() {
    constexpr std::size_t kPlaces = 9;
    const std::size_t size = digits_ahead();
    int value = number(1, kPlaces);
    for (std::size_t place = size; place < kPlaces; ++place) {
      value *= 10;
    }
    rest_.remove_prefix(digits_ahead());
    return value;
  }

 private:
  std::string_view rest_;
  bool failed_ = false;
};

struct Date {
  int year = 0;
  int month = 0;
  int day = 0;
  bool may_be_swapped = false;
};

// From 1, or 0 if no month's name comes next.
int take_month_name(Scanner& scanner) {
  constexpr std::array<std::string_view, 12> kMonths{"january",   "february", "march",    "april",
                                                     "may",       "june",     "july",     "august",
                                                     "september", "october",  "november", "december"};
  for (std::size_t i = 0; i < kMonths.size(); ++i) {
    if (scanner.take(kMonths[i]) || scanner.take(kMonths[i].substr(0, 3))) {
      return static_cast<int>(i) + 1;
    }
  }
  return 0;
}

Date take_year_first(Scanner& scanner) {
  Date date{.year = scanner.number(4, 4)};
  const char separator = scanner.take_one_of("-/.");
  const std::size_t fewest_digits = separator == '\0' ? 2 : 1;
  date.month = scanner.number(fewest_digits, 2);
  scanner.expect(scanner.take_one_of("-/.") == separator);
  date.day = scanner.number(fewest_digits, 2);
  return date;
}

Date take_year_last(Scanner& scanner) {
  Date date{.month = take_month_name(scanner)};
  if (date.month != 0) {
    scanner.skip_spaces();
    date.day = scanner.number(1, 2);
    scanner.take(",");
    scanner.expect(scanner.take(" "));
  } else {
    date.day = scanner.number(1, 2);
    const char separator = scanner.take_one_of("-/. ");
    date.month = take_month_name(scanner);
    if (date.month == 0) {
      scanner.expect(separator != '\0' && separator != ' ');
      date.month = scanner.number(1, 2);
      // Where dates are written with dots, the day comes first.
      date.may_be_swapped = separator != '.';
    }
    scanner.expect(scanner.take_one_of("-/. ") == separator);
  }
  date.year = scanner.number(4, 4);
  return date;
}

// Seconds ahead of UTC.
int take_zone(Scanner& scanner) {
  scanner.skip_spaces();
  if (scanner.take("z")) {
    return 0;
  }
  if (!scanner.take("utc")) {
    scanner.take("gmt");
  }
  const char sign = scanner.take_one_of("+-");
  if (sign == '\0') {
    return 0;
  }
  const int hours = scanner.number(scanner.digits_ahead() == 1 ? 1 : 2, 2);
  const int minutes = scanner.take(":") || scanner.digits_ahead() > 0 ? scanner.number(2, 2) : 0;
  scanner.expect(hours < 24 && minutes < 60);
  return (sign == '-' ? -1 : 1) * (hours * kHour + minutes * kMinute);
}

// Since midnight, in the text's own zone.
Timestamp take_time_of_day(Scanner& scanner) {
  const bool has_colons = scanner.digits_ahead() <= 2;
  const auto has_next_part = [&] {
    return has_colons ? scanner.take(":") : scanner.digits_ahead() > 0;
  };
  int hour = scanner.number(1, 2);
  const int minute = has_next_part() ? scanner.number(2, 2) : 0;
  int second = 0;
  int nanoseconds = 0;
  if (has_next_part()) {
    second = scanner.number(2, 2);
    nanoseconds = scanner.take_one_of(".,") != '\0' ? scanner.nanoseconds() : 0;
  }
  scanner.skip_spaces();
  const bool is_afternoon = scanner.take("pm");
  if (is_afternoon || scanner.take("am")) {
    scanner.expect(hour >= 1 && hour <= 12);
    hour = hour % 12 + (is_afternoon ? 12 : 0);
  }
  const int seconds = hour * kHour + minute * kMinute + second;
  // 24:00:00 and leap seconds are legal.
  scanner.expect(minute < 60 && second <= 60 && seconds <= kDay);
  return {seconds, nanoseconds};
}

std::optional<Timestamp> on_day(int year, int month, int day, Timestamp time_of_day) {
  const std::chrono::year_month_day date = std::chrono::year(year) / month / day;
  if (!date.ok()) {
    return std::nullopt;
  }
  time_of_day.seconds += std::chrono::sys_days(date).time_since_epoch().count() * kDay;
  return time_of_day;
}

}  // namespace

std::optional<ParsedTime> parse_date(std::string_view text) {
  Scanner scanner(text);
  const Date date = scanner.digits_ahead() >= 4 ? take_year_first(scanner) : take_year_last(scanner);
  Timestamp time_of_day;
  if (!scanner.at_end()) {
    scanner.expect(scanner.take_one_of("Tt ,") != '\0');
    scanner.skip_spaces();
    time_of_day = take_time_of_day(scanner);
    time_of_day.seconds -= take_zone(scanner);
  }
  if (!scanner.succeeded()) {
    return std::nullopt;
  }
  const std::optional<Timestamp> as_taken = on_day(date.year, date.month, date.day, time_of_day);
  if (date.may_be_swapped && date.day != date.month) {
    if (const std::optional<Timestamp> month_first = on_day(date.year, date.day, date.month, time_of_day)) {
      return ParsedTime{*month_first, TimeForm::month_first, as_taken};
    }
    return as_taken ? std::optional(ParsedTime{*as_taken, TimeForm::day_first}) : std::nullopt;
  }
  return as_taken ? std::optional(ParsedTime{*as_taken, TimeForm::date}) : std::nullopt;
}

std::optional<Timestamp> parse_compact_date(std::string_view text) {
  if (text.size() < 8 || text.size() % 2 != 0 || !(text.starts_with("19") || text.starts_with("20"))) {
    return std::nullopt;
  }
  Scanner scanner(text);
  if (scanner.digits_ahead() != text.size()) {
    return std::nullopt;
  }
  const Date date = take_year_first(scanner);
  const Timestamp time_of_day = scanner.at_end() ? Timestamp() : take_time_of_day(scanner);
  if (!scanner.succeeded() || date.year < 1970) {
    return std::nullopt;
  }
  return on_day(date.year, date.month, date.day, time_of_day);
}

}  // namespace shoal
