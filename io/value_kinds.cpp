#include "shoal/io/value_kinds.h"

#include <algorithm>

#include "shoal/framework/error.h"
#include "shoal/io/decimals.h"
#include "shoal/io/row_cells.h"
#include "shoal/io/text.h"

namespace shoal {

std::optional<ParsedTime> as_time(std::string_view text) {
  try {
    return parse_time(text);
  } catch (const InputError&) {
    return std::nullopt;
  }
}

bool is_date(std::string_view text) {
  // Spares most ids the slow refusal.
  const bool has_parts = text.find_first_of("-/.: T") != std::string_view::npos;
  return has_parts && std::ranges::any_of(text, is_digit) && !parse_number(text) && as_time(text);
}

bool is_value(std::string_view text) {
  return parse_number(text) || truth_value(text) || is_date(text);
}

}  // namespace shoal
