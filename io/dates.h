// The calendar forms behind parse_time. Without a zone, a date is in UTC.
#pragma once

#include <optional>
#include <string_view>

#include "shoal/io/timestamp.h"

namespace shoal {

// A date with a four-digit year (2024-01-31, 31.01.2024, 1/31/2024, 31 Jan 2024, Jan 31, 2024), then perhaps
// a time of day and a zone. Nothing if the text is not one, or if no such day or hour exists.
std::optional<ParsedTime> parse_date(std::string_view text);

// YYYYMMDD, then perhaps HH, HHMM or HHMMSS, in the years 1970 to 2099.
std::optional<Timestamp> parse_compact_date(std::string_view text);

}  // namespace shoal
