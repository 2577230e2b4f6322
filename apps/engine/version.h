#pragma once

// A plugin carries it, and is loaded by this release alone.
#define SHOAL_RELEASE "0.1.0"

namespace shoal {

// Of this build, such as "0.1.0".
const char* version();

}  // namespace shoal
