#pragma once

#include <string>
#include <string_view>

namespace shoal {

// `bytes` with each NUL, and each byte that is no part of a UTF-8 character, spelled as \xNN.
std::string to_valid_utf8(std::string_view bytes);

}  // namespace shoal
