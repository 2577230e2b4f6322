#include "shoal/engine/version.h"

namespace shoal {

const char* version() {
  return SHOAL_RELEASE;
}

}  // namespace shoal
