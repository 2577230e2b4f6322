#include "shoal/engine/context.h"

#include <numeric>

namespace shoal {
namespace {

ProcessMesh data_mesh(int ranks) {
  std::vector<int> ids(ranks);
  std::iota(ids.begin(), ids.end(), 0);
  return {{ranks}, std::move(ids), {std::string(kDataAxis)}};
}

}  // namespace

Context::Context(Communicator& ranks, Device& device)
    : ranks_(ranks), device_(device), groups_(ranks, data_mesh(ranks.size()), device) {}

void Context::warn(const std::vector<std::string>& warnings) const {
  if (!is_first()) {
    return;
  }
  for (const std::string& warning : warnings) {
    fmt::print(stderr, "shoal: warning: {}\n", warning);
  }
}

}  // namespace shoal
