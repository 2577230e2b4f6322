#include "shoal/io/valid_utf8.h"

#include <fmt/core.h>

#include <array>
#include <bit>

namespace shoal {
namespace {

// The length of the character that `bytes` starts with, or 0 if it starts with none.
std::size_t character_length(std::string_view bytes) {
  const auto lead = static_cast<unsigned char>(bytes.front());
  const auto length = static_cast<std::size_t>(std::countl_one(lead));
  if (length == 0) {
    return lead == 0 ? 0 : 1;
  }
  if (length == 1 || length > 4 || length > bytes.size()) {
    return 0;
  }
  char32_t code = lead & (0x7FU >> length);
  for (const char next : bytes.substr(1, length - 1)) {
    const auto byte = static_cast<unsigned char>(next);
    if (std::countl_one(byte) != 1) {
      return 0;
    }
    code = (code << 6U) | (byte & 0x3FU);
  }
  constexpr std::array<char32_t, 5> kLeastOfLength{0, 0, 0x80, 0x800, 0x10000};
  const bool surrogate = code >= 0xD800 && code <= 0xDFFF;
  return code < kLeastOfLength[length] || code > 0x10FFFF || surrogate ? 0 : length;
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
