#pragma once

#include "shoal/comm/world.h"

namespace shoal::testing {

// The job that this test program is a rank of.
World& world();

}  // namespace shoal::testing
