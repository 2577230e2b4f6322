// From the text of a cell to a point in time.
#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string_view>

namespace shoal {

// Since 1970 in UTC.
struct Timestamp {
  std::int64_t seconds = 0;
  std::int32_t nanoseconds = 0;  // Never negative.
  auto operator<=>(const Timestamp&) const = default;
};

enum class TimeForm : std::uint8_t {
  small_number,  // Seconds that fall before 1980: perhaps a counter, or seconds since some start.
  seconds,
  finer_unit,   // Milli-, micro- or nanoseconds.
  date,         // A date that can be read in one way.
  month_first,  // 12/31/2024, or 01/02/2024.
  day_first,    // 31/12/2024.
};

struct ParsedTime {
  Timestamp time;
  TimeForm form = TimeForm::seconds;
  // Only the rest of the column can tell if this is meant: the date in 20240102, or the day first in
  // 01/02/2024.
  std::optional<Timestamp> other_reading;
};

// Reads an epoch number, whose size tells its unit, or a date. Otherwise throws an InputError that gives the
// cell, the cause and the fix, but no file.
ParsedTime parse_time(std::string_view cell);

// The same for a time that stands alone, and so must have one reading.
Timestamp parse_lone_time(std::string_view text);

}  // namespace shoal
