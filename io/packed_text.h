// Integers and strings in one string, to keep in a file or to send to another rank.
#pragma once

#include <string>
#include <string_view>

#include "shoal/framework/base.h"

namespace shoal {

void pack(std::string& packed, Index number);
void pack(std::string& packed, std::string_view text);

// Each takes its value from the front of `packed`. An InputError if it is not there.
Index unpack_number(std::string_view& packed);
std::string unpack_text(std::string_view& packed);

}  // namespace shoal
