#include "shoal/engine/list_toml.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <iterator>

#include "shoal/framework/options_tree.h"

namespace shoal {

std::string list_toml(const std::vector<std::string>& texts) {
  std::vector<std::string> quoted;
  std::ranges::transform(texts, std::back_inserter(quoted), options_tree::string_toml);
  return fmt::format("[{}]", fmt::join(quoted, ", "));
}

}  // namespace shoal
