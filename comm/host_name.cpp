#include "shoal/comm/host_name.h"

#include <unistd.h>

#include <array>

namespace shoal {

std::string host_name() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return name.front() == '\0' ? "unknown" : name.data();
}

}  // namespace shoal
