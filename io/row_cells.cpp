#include "shoal/io/row_cells.h"

#include <fast_float/fast_float.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>

#include "shoal/framework/error.h"
#include "shoal/io/text.h"

namespace shoal {
namespace {

std::optional<double> parse_number(std::string_view text) {
  double value = 0;
  const char* end = text.data() + text.size();
  const auto [stop, error] = fast_float::from_chars(text.data(), end, value);
  return error == std::errc() && stop == end ? std::optional(value) : std::nullopt;
}

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view kBlanks = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kBlanks), text.size()));
  return text.substr(0, text.find_last_not_of(kBlanks) + 1);
}

bool strip_pair(std::string_view& text, char open, char close) {
  const bool is_enclosed = text.size() >= 2 && text.front() == open && text.back() == close;
  if (is_enclosed) {
    text = text.substr(1, text.size() - 2);
  }
  return is_enclosed;
}

ListEntry weighted_entry(std::string_view text, std::string_view separator) {
  const std::size_t place = text.rfind(separator);
  if (place == std::string_view::npos || place == 0) {
    refuse("the entry {} is not an id, {} and a weight", excerpt(text), excerpt(separator));
  }
  const std::optional<double> weight = parse_number(trimmed(text.substr(place + separator.size())));
  if (!weight || !(std::abs(*weight) <= std::numeric_limits<float>::max())) {
    refuse("the weight of the entry {} is not a finite number", excerpt(text));
  }
  return {trimmed(text.substr(0, place)), static_cast<float>(*weight)};
}

}  // namespace

float parse_label(std::string_view cell) {
  if (cell == "0" || cell == "1") {
    return static_cast<float>(cell.front() - '0');
  }
  require(!cell.empty(), "the cell is empty");
  std::string text = lower_case(cell);
  if (text == "false" || text == "true") {
    return text == "true" ? 1 : 0;
  }
  std::ranges::replace(text, ',', '.');
  const std::optional<double> number = parse_number(text);
  if (number != 0.0 && number != 1.0) {
    refuse("{} is not a label; write 0 or 1, or false or true", excerpt(cell));
  }
  return number == 1.0 ? 1 : 0;
}

void split_list(std::string_view cell, const ColumnSpec& column, std::vector<ListEntry>& entries) {
  entries.clear();
  const bool in_brackets = strip_pair(cell, '[', ']');
  while (!cell.empty()) {
    const std::size_t size = std::min(cell.find(column.separator), cell.size());
    std::string_view text = trimmed(cell.substr(0, size));
    cell.remove_prefix(std::min(size + column.separator.size(), cell.size()));
    if (in_brackets && !strip_pair(text, '\'', '\'')) {
      strip_pair(text, '"', '"');
    }
    if (!text.empty()) {
      entries.push_back(column.weight_separator.empty() ? ListEntry{text}
                                                        : weighted_entry(text, column.weight_separator));
    }
  }
}

}  // namespace shoal
