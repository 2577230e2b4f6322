#include "shoal/io/ids.h"

#include <xxhash.h>

#include <algorithm>
#include <array>
#include <charconv>

#include "shoal/framework/error.h"
#include "shoal/io/text.h"

namespace shoal {

std::optional<ParsedId> parse_id(std::string_view cell) {
  if (cell.empty()) {
    return std::nullopt;
  }
  const std::string_view number = without_point_zero(cell);
  const bool has_needless_zero = (number.size() > 1 && number.starts_with('0')) || number.starts_with("-0");
  Id id = 0;
  const char* end = number.data() + number.size();
  const auto [stop, error] = std::from_chars(number.data(), end, id);
  if (error == std::errc() && stop == end && !has_needless_zero) {
    return ParsedId{id, false};
  }
  return ParsedId{static_cast<Id>(XXH3_64bits(cell.data(), cell.size())), true};
}

bool looks_missing(std::string_view text) {
  constexpr std::array<std::string_view, 8> kMissing{"na",  "n/a",  "#n/a", "<na>",
                                                     "nan", "null", "none", "\\n"};
  return text.size() <= kLongestMissingWord &&
         std::ranges::find(kMissing, lower_case(text)) != kMissing.end();
}

bool looks_rounded(std::string_view text) {
  return text.find("E+") != std::string_view::npos && is_digit(text.front()) &&
         text.find_first_not_of("0123456789.,E+") == std::string_view::npos;
}

void require_one_line(std::string_view text) {
  if (text.find_first_of("\r\n") != std::string_view::npos) {
    refuse("the id {} spans lines; is a quote out of place?", excerpt(text));
  }
}

}  // namespace shoal
