// Tells whether the cells of a text column are lists.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "shoal/framework/base.h"

namespace shoal {

struct ListGuess {
  std::string separator;
  std::string weight_separator;
  Index distinct = 0;          // Entries.
  bool has_fractions = false;  // So its entries are no ids.
};

// No cell is empty.
std::optional<ListGuess> guess_list(std::string_view name, std::span<const std::string_view> cells);

}  // namespace shoal
