// What the name of a column suggests.
#pragma once

#include <optional>
#include <string_view>

namespace shoal {

// For the usual name of a label; the lower, the surer.
std::optional<int> label_rank(std::string_view name);

bool names_a_weight(std::string_view name);
bool names_an_id(std::string_view name);
// Such ids recur, even if a sample is too small to show it.
bool names_a_user_or_item(std::string_view name);
bool names_an_amount(std::string_view name);
bool names_a_list(std::string_view name);
// As a data frame saves its row numbers.
bool names_an_index(std::string_view name);
bool names_a_time(std::string_view name);

}  // namespace shoal
