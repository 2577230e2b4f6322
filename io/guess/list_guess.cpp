#include "shoal/io/guess/list_guess.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <vector>

#include "shoal/io/decimals.h"
#include "shoal/io/guess/column_names.h"
#include "shoal/io/row_cells.h"

namespace shoal {
namespace {

using Texts = std::span<const std::string_view>;

Index count_distinct(Texts texts) {
  return count_of(std::set(texts.begin(), texts.end()));
}

std::vector<std::string_view> entries_of(Texts cells, std::string_view separator) {
  std::vector<std::string_view> entries;
  for (const std::string_view cell : cells) {
    ListEntries list(cell, separator);
    while (const std::optional<std::string_view> entry = list.next()) {
      entries.push_back(*entry);
    }
  }
  return entries;
}

bool is_number(std::string_view text) {
  return parse_number(text).has_value();
}

bool has_weight(std::string_view entry) {
  const std::size_t colon = entry.rfind(':');
  return colon != std::string_view::npos && colon > 0 && is_number(entry.substr(colon + 1));
}

ListGuess describe(std::string_view separator, std::vector<std::string_view> entries) {
  const bool is_weighted = !entries.empty() && std::ranges::all_of(entries, has_weight);
  for (std::string_view& entry : entries) {
    entry = is_weighted ? entry.substr(0, entry.rfind(':')) : entry;
  }
  const auto is_fraction = [](std::string_view entry) {
    const double number = parse_number(entry)->value;
    return number != std::trunc(number);
  };
  return {std::string(separator), is_weighted ? ":" : "", count_distinct(entries),
          std::ranges::all_of(entries, is_number) && std::ranges::any_of(entries, is_fraction)};
}

}  // namespace

std::optional<ListGuess> guess_list(std::string_view name, Texts cells) {
  const auto is_in_brackets = [](std::string_view cell) {
    return cell.starts_with('[') && cell.ends_with(']');
  };
  const bool has_brackets = !cells.empty() && std::ranges::all_of(cells, is_in_brackets);
  for (const std::string_view separator : {"|", ";", ",", " "}) {
    const Index split_cells = std::ranges::count_if(
        cells, [&](std::string_view cell) { return cell.find(separator) != std::string_view::npos; });
    if (split_cells == 0) {
      continue;
    }
    const std::vector<std::string_view> entries = entries_of(cells, separator);
    ListGuess list = describe(separator, entries);
    // Names and titles hold commas and spaces too. The entries of real lists combine freely.
    const bool combine = 4 * split_cells > count_of(cells) && list.distinct < count_distinct(cells);
    const bool is_plain = separator == "|" && 50 * split_cells > count_of(cells);
    if (has_brackets || names_a_list(name) || is_plain || combine ||
        std::ranges::all_of(entries, is_number)) {
      return list;
    }
  }
  return has_brackets ? std::optional(describe(",", entries_of(cells, ","))) : std::nullopt;
}

}  // namespace shoal
