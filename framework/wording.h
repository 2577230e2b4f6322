// Small phrases for messages.
#pragma once

#include <string>
#include <string_view>

#include "shoal/framework/base.h"

namespace shoal {

// "1 host" or "2 hosts".
std::string counted(Index count, std::string_view noun);

// Up to `most` bytes, without a cut inside a UTF-8 character, and "..." if any are left out.
std::string shortened(std::string_view text, std::size_t most);

}  // namespace shoal
