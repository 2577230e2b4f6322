#include "shoal/io/text.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>

#include "shoal/framework/suggest.h"
#include "shoal/framework/wording.h"

namespace shoal {
namespace {

bool is_continuation(char byte) {
  return (static_cast<unsigned char>(byte) & 0xc0U) == 0x80U;
}

// In bytes, or 0 if they are not UTF-8.
std::size_t first_character_size(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text.front());
  const auto size = static_cast<std::size_t>(std::countl_one(lead));
  if (size == 0) {
    return 1;
  }
  if (size == 1 || size > 4 || size > text.size()) {
    return 0;
  }
  char32_t code_point = lead & (0x7fU >> size);
  for (const char byte : text.substr(1, size - 1)) {
    if (!is_continuation(byte)) {
      return 0;
    }
    code_point = (code_point << 6U) | (static_cast<unsigned char>(byte) & 0x3fU);
  }
  constexpr std::array<char32_t, 5> kSmallestOfSize{0, 0, 0x80, 0x800, 0x10000};
  const bool is_surrogate = code_point >= 0xd800 && code_point <= 0xdfff;
  if (code_point < kSmallestOfSize[size] || code_point > 0x10ffff || is_surrogate) {
    return 0;
  }
  return size;
}

}  // namespace

std::string lower_case(std::string_view text) {
  std::string lower(text);
  std::transform(lower.begin(), lower.end(), lower.begin(), to_lower);
  return lower;
}

std::int64_t count_line_breaks(std::string_view text) {
  if (text.empty()) {
    return 0;
  }
  std::int64_t count = text.back() == '\n' || text.back() == '\r' ? 1 : 0;
  // Sums that fit a byte let the compiler count a vector of bytes at a time.
  constexpr std::size_t kStretch = 240;
  for (std::size_t begin = 0; begin + 1 < text.size(); begin += kStretch) {
    const std::size_t end = std::min(begin + kStretch, text.size() - 1);
    std::uint8_t in_stretch = 0;
    for (std::size_t i = begin; i < end; ++i) {
      const char letter = text[i];
      const char next = text[i + 1];
      const char ending = next == '\n' ? '\n' : '\r';
      in_stretch += static_cast<std::uint8_t>(letter == '\n') | static_cast<std::uint8_t>(letter == ending);
    }
    count += in_stretch;
  }
  return count;
}

bool is_utf8(std::string_view text) {
  while (!text.empty()) {
    const std::size_t size = first_character_size(text);
    if (size == 0) {
      return false;
    }
    text.remove_prefix(size);
  }
  return true;
}

void append_utf8(std::string& text, char32_t code_point) {
  if (code_point < 0x80) {
    text += static_cast<char>(code_point);
    return;
  }
  unsigned continuations = 1;
  continuations += code_point >= 0x800 ? 1 : 0;
  continuations += code_point >= 0x10000 ? 1 : 0;
  constexpr std::array<char32_t, 4> kLeadBits{0, 0xc0, 0xe0, 0xf0};
  text += static_cast<char>(kLeadBits[continuations] | (code_point >> (6 * continuations)));
  while (continuations-- > 0) {
    text += static_cast<char>(0x80U | ((code_point >> (6 * continuations)) & 0x3fU));
  }
}

std::string utf8_from_windows_1252(std::string_view text) {
  // Bytes 0x80 to 0x9f. Every other byte is its own code point.
  constexpr std::u32string_view kHighBytes = U"€\x81‚ƒ„…†‡ˆ‰Š‹Œ\x8dŽ\x8f\x90‘’“”•–—˜™š›œ\x9džŸ";
  static_assert(kHighBytes.size() == 32);
  std::string converted;
  for (const char letter : text) {
    const char32_t byte = static_cast<unsigned char>(letter);
    append_utf8(converted, byte >= 0x80 && byte < 0xa0 ? kHighBytes[byte - 0x80] : byte);
  }
  return converted;
}

std::string excerpt(std::string_view text) {
  constexpr std::size_t kLongest = 60;
  return fmt::format("\"{}\"", printable(shortened(text, kLongest)));
}

}  // namespace shoal
