#include "shoal/io/timestamp.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "shoal/framework/base.h"
#include "shoal/framework/error.h"
#include "shoal/io/dates.h"
#include "shoal/io/text.h"

namespace shoal {
namespace {

constexpr std::int64_t kBillion = 1'000'000'000;

// Read in two units, no number falls between these years twice. Nor does a date such as 202401021530.
constexpr std::int64_t kYear1980 = 315'532'800;
constexpr std::int64_t kYear2286 = 10'000'000'000;

// Exact, since a double cannot hold epoch nanoseconds.
struct Decimal {
  bool is_negative = false;
  std::string_view whole;
  std::string_view fraction;
  int exponent = 0;

  Index digit_count() const { return count_of(whole) + count_of(fraction); }

  // The integer part of the magnitude times 10^shift, or a number past any time.
  __int128_t scaled(int shift) const {
    constexpr __int128_t kPastAnyTime = __int128_t{kBillion} * kBillion * kBillion * kBillion;
    const Index places = count_of(whole) + exponent + shift;
    __int128_t value = 0;
    for (Index place = 0; place < places && value < kPastAnyTime; ++place) {
      char digit = '0';
      if (place < digit_count()) {
        digit = place < count_of(whole) ? whole[place] : fraction[place - count_of(whole)];
      }
      value = value * 10 + (digit - '0');
    }
    return value;
  }
};

std::string_view take_digits(std::string_view& text) {
  const std::string_view digits(text.begin(), std::find_if_not(text.begin(), text.end(), is_digit));
  text.remove_prefix(digits.size());
  return digits;
}

// Whether the sign, if there is one, is a minus.
bool take_sign(std::string_view& text) {
  const bool is_minus = text.starts_with('-');
  text.remove_prefix(is_minus || text.starts_with('+') ? 1 : 0);
  return is_minus;
}

std::optional<Decimal> parse_decimal(std::string_view text) {
  Decimal number;
  number.is_negative = take_sign(text);
  number.whole = take_digits(text);
  if (text.starts_with('.')) {
    text.remove_prefix(1);
    number.fraction = take_digits(text);
  }
  if (text.starts_with('e') || text.starts_with('E')) {
    text.remove_prefix(1);
    const bool is_negative = take_sign(text);
    const std::string_view digits = take_digits(text);
    if (digits.empty() || digits.size() > 3) {
      return std::nullopt;
    }
    std::from_chars(digits.data(), digits.data() + digits.size(), number.exponent);
    number.exponent *= is_negative ? -1 : 1;
  }
  return text.empty() && number.digit_count() > 0 ? std::optional(number) : std::nullopt;
}

Timestamp from_nanoseconds(__int128_t nanoseconds) {
  const __int128_t within_second = (nanoseconds % kBillion + kBillion) % kBillion;
  return {static_cast<std::int64_t>((nanoseconds - within_second) / kBillion),
          static_cast<std::int32_t>(within_second)};
}

TimeForm form_of_seconds(std::int64_t seconds) {
  return seconds < kYear1980 ? TimeForm::small_number : TimeForm::seconds;
}

ParsedTime from_decimal(const Decimal& number, std::string_view cell) {
  // Programs that drop only zeros write "e+" or "E"; spreadsheets round, and write "E+".
  const bool lacks_digits = number.exponent > count_of(number.fraction);
  if (lacks_digits && cell.find("E+") != std::string_view::npos) {
    refuse("a spreadsheet has rounded the time {}; export it again with all its digits", excerpt(cell));
  }
  if (const __int128_t nanoseconds = number.scaled(9); nanoseconds / kBillion < kYear2286) {
    const Timestamp time = from_nanoseconds(number.is_negative ? -nanoseconds : nanoseconds);
    return {time, form_of_seconds(time.seconds)};
  }
  for (const int shift : {6, 3, 0}) {
    const __int128_t nanoseconds = number.scaled(shift);
    if (!number.is_negative && nanoseconds / kBillion >= kYear1980 && nanoseconds / kBillion < kYear2286) {
      return {from_nanoseconds(nanoseconds), TimeForm::finer_unit};
    }
  }
  if (const std::optional<Timestamp> date = parse_compact_date(without_point_zero(cell))) {
    return {*date, TimeForm::date};
  }
  refuse(
      "the time {} has no clear unit: it is too large for seconds, and no date from 1980 to 2286 in milli-, "
      "micro- or nanoseconds; write seconds since 1970",
      excerpt(cell));
}

// The digits of 978,300,760 and the like. With a single separator, it could be a decimal point.
std::optional<std::string> ungrouped(std::string_view text) {
  std::string digits(take_digits(text));
  const std::string_view separator(text.begin(), std::find_if(text.begin(), text.end(), is_digit));
  constexpr std::array<std::string_view, 6> kSeparators{",", ".", " ", "'", "\u00a0", "\u202f"};
  if (digits.empty() || digits.size() > 3 || std::ranges::find(kSeparators, separator) == kSeparators.end()) {
    return std::nullopt;
  }
  while (text.starts_with(separator)) {
    text.remove_prefix(separator.size());
    const std::string_view group = take_digits(text);
    if (group.size() != 3) {
      return std::nullopt;
    }
    digits += group;
  }
  return text.empty() && digits.size() > 6 ? std::optional(digits) : std::nullopt;
}

}  // namespace

ParsedTime parse_time(std::string_view cell) {
  const std::string_view integer = without_point_zero(cell);
  if (const std::int64_t seconds = short_number(integer); seconds >= 0 && seconds < kYear2286) {
    return {{seconds, 0}, form_of_seconds(seconds), parse_compact_date(integer)};
  }
  if (const std::optional<Decimal> number = parse_decimal(cell)) {
    return from_decimal(*number, cell);
  }
  if (const std::optional<ParsedTime> date = parse_date(cell)) {
    return *date;
  }
  if (const std::optional<std::string> digits = ungrouped(cell)) {
    return parse_time(*digits);
  }
  require(!cell.empty(), "the cell is empty");
  refuse("{} is not a time; write seconds since 1970 or a date such as 2024-01-31T15:30:00Z", excerpt(cell));
}

Timestamp parse_lone_time(std::string_view text) {
  const ParsedTime parsed = parse_time(text);
  require(!parsed.other_reading, "{} can be read in two ways; write a date as 2024-01-31", text);
  return parsed.time;
}

}  // namespace shoal
