#include "shoal/io/valid_utf8.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "shoal/io/text.h"

namespace shoal {
namespace {

// The length of the character that `bytes` starts with, or 0 if it starts with none.
std::size_t character_length(std::string_view bytes) {
  const auto high_bits = static_cast<std::size_t>(std::countl_one(static_cast<unsigned char>(bytes.front())));
  const std::size_t length = std::max<std::size_t>(high_bits, 1);
  return bytes.front() != '\0' && is_utf8(bytes.substr(0, length)) ? length : 0;
}

}  // namespace

std::string to_valid_utf8(std::string_view bytes) {
  std::string text;
  text.reserve(bytes.size());
  while (!bytes.empty()) {
    if (const std::size_t length = character_length(bytes); length > 0) {
      text += bytes.substr(0, length);
      bytes.remove_prefix(length);
    } else {
      text += fmt::format("\\x{:02x}", static_cast<unsigned char>(bytes.front()));
      bytes.remove_prefix(1);
    }
  }
  return text;
}

}  // namespace shoal
