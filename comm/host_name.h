#pragma once

#include <string>

namespace shoal {

// Never empty.
std::string host_name();

}  // namespace shoal
