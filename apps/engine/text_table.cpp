#include "shoal/engine/text_table.h"

#include <fmt/ranges.h>

#include <algorithm>

namespace shoal {

std::string text_table(const std::vector<std::vector<std::string>>& rows, std::size_t indent) {
  constexpr std::size_t kGap = 2;
  std::vector<std::size_t> widths(rows.front().size());
  for (const std::vector<std::string>& row : rows) {
    for (std::size_t column = 0; column < row.size(); ++column) {
      widths[column] = std::max(widths[column], row[column].size());
    }
  }

  std::vector<std::string> lines;
  for (const std::vector<std::string>& row : rows) {
    std::string& line = lines.emplace_back(indent, ' ');
    for (std::size_t column = 0; column < row.size(); ++column) {
      line += row[column];
      line.append(widths[column] - row[column].size() + kGap, ' ');
    }
    line.resize(line.find_last_not_of(' ') + 1);
  }
  return fmt::to_string(fmt::join(lines, "\n"));
}

}  // namespace shoal
