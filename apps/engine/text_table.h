#pragma once

#include <string>
#include <vector>

namespace shoal {

// A line for each row, with two spaces between the columns and none at its end. All rows have one length.
std::string text_table(const std::vector<std::vector<std::string>>& rows, std::size_t indent);

}  // namespace shoal
