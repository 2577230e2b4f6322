#pragma once

#include <string>
#include <utility>
#include <vector>

namespace shoal {

// By name, in the order in which they are shown.
using Metrics = std::vector<std::pair<std::string, double>>;

inline std::vector<std::string> names_of(const Metrics& metrics) {
  std::vector<std::string> names;
  for (const auto& [name, value] : metrics) {
    names.push_back(name);
  }
  return names;
}

}  // namespace shoal
