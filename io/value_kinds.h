// What the text of one cell could be.
#pragma once

#include <optional>
#include <string_view>

#include "shoal/io/timestamp.h"

namespace shoal {

// Nothing if it is no time, not even as a number of seconds.
std::optional<ParsedTime> as_time(std::string_view text);

// A time that is not a number.
bool is_date(std::string_view text);

// A number, a truth value or a date.
bool is_value(std::string_view text);

}  // namespace shoal
