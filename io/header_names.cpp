#include "shoal/io/header_names.h"

#include <algorithm>

#include "shoal/io/text.h"

namespace shoal {

std::string simplified_name(std::string_view name) {
  std::string simple;
  for (const char letter : name.substr(0, name.find(':'))) {
    if (std::string_view(" _-.#").find(letter) == std::string_view::npos) {
      simple += to_lower(letter);
    }
  }
  return simple;
}

std::vector<std::size_t> columns_named(Cells names, std::string_view wanted) {
  std::vector<std::size_t> exact = columns_where(names, [&](auto name) { return name == wanted; });
  const std::string simple = simplified_name(wanted);
  if (!exact.empty() || simple.empty()) {
    return exact;
  }
  return columns_where(names, [&](auto name) { return simplified_name(name) == simple; });
}

bool is_column_number(std::string_view choice) {
  return !choice.empty() && std::ranges::all_of(choice, is_digit);
}

std::size_t filled_width(Cells cells) {
  std::size_t width = cells.size();
  while (width > 0 && cells[width - 1].empty()) {
    --width;
  }
  return width;
}

std::string listed(Cells cells) {
  constexpr std::size_t kMostShown = 12;
  std::string list;
  for (const std::string_view cell : cells.first(std::min(cells.size(), kMostShown))) {
    list += list.empty() ? "" : ", ";
    list += excerpt(cell);
  }
  return cells.size() > kMostShown ? list + ", ..." : list;
}

}  // namespace shoal
