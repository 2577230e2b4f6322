// From the text of a cell to a label or to the entries of a list. Their InputErrors name no file.
#pragma once

#include <string_view>
#include <vector>

#include "shoal/io/row_format.h"

namespace shoal {

// 0 or 1, as a number or as false or true.
float parse_label(std::string_view cell);

struct ListEntry {
  std::string_view id;
  float weight = 1;
};

// Replaces `entries` with those of the cell that are not empty. The list may be in brackets, with its entries
// in quotes, as data frames save it.
void split_list(std::string_view cell, const ColumnSpec& column, std::vector<ListEntry>& entries);

}  // namespace shoal
