#include "shoal/io/spare_columns.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "shoal/framework/error.h"
#include "shoal/io/row_cells.h"
#include "shoal/io/text.h"

namespace shoal {

std::size_t SpareColumns::place_of(Index number, std::size_t width) const {
  const Index absent = are_cut_from(width) ? std::ranges::lower_bound(numbers, number) - numbers.begin() : 0;
  return static_cast<std::size_t>(number - 1 - absent);
}

std::string SpareColumns::check(
    const std::string& file, std::size_t width,
    const std::function<std::vector<std::string>(std::size_t)>& first_cells) const {
  if (numbers.empty() || static_cast<Index>(width) >= whole_width) {
    return {};
  }
  const std::string fact =
      fmt::format("{} has {} columns where the training files had {}", file, width, whole_width);
  const auto is_label = [](const std::string& cell) {
    return without_point_zero(cell) == "0" || without_point_zero(cell) == "1" || truth_value(cell);
  };
  require(are_cut_from(width) && !std::ranges::all_of(first_cells(numbers.front() - 1), is_label),
          "{}, and it is not clear which it lacks; leave empty cells in their places, or set each column's "
          "`from`",
          fact);
  return fmt::format("{}, and is taken to lack column {}", fact, fmt::join(numbers, " and "));
}

}  // namespace shoal
