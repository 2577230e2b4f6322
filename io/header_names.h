// Matches the names in a file's header as people write them.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace shoal {

using Cells = std::span<const std::string_view>;

// How many titles and comments may come before a header.
constexpr int kMostTitleRows = 20;

// "User ID", "userId" and RecBole's "user_id:token" all become "userid".
std::string simplified_name(std::string_view name);

template <class Predicate>
std::vector<std::size_t> columns_where(Cells names, Predicate matches) {
  std::vector<std::size_t> columns;
  for (std::size_t column = 0; column < names.size(); ++column) {
    if (matches(names[column])) {
      columns.push_back(column);
    }
  }
  return columns;
}

// Those with exactly this name or, if there are none, with the same simplified one.
std::vector<std::size_t> columns_named(Cells names, std::string_view wanted);

// Whether a job's choice of column is a number, not a name.
bool is_column_number(std::string_view choice);

// The number of cells up to the last one that is not empty.
std::size_t filled_width(Cells cells);

// The first few, for messages.
std::string listed(Cells cells);

}  // namespace shoal
