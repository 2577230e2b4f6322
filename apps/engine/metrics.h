#pragma once

#include <string>
#include <utility>
#include <vector>

namespace shoal {

// By name, in the order in which they are shown.
using Metrics = std::vector<std::pair<std::string, double>>;

}  // namespace shoal
