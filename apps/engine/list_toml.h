#pragma once

#include <string>
#include <vector>

namespace shoal {

// An array of strings, as a job file spells it.
std::string list_toml(const std::vector<std::string>& texts);

}  // namespace shoal
