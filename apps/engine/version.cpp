#include "shoal/engine/version.h"

#include <string_view>

namespace shoal {

static_assert(std::string_view(SHOAL_RELEASE) == SHOAL_VERSION, "version.h and CMakeLists.txt must agree");

const char* version() {
  return SHOAL_VERSION;
}

}  // namespace shoal
