// Small operations on the text of data files.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace shoal {

constexpr bool is_digit(char letter) {
  return letter >= '0' && letter <= '9';
}

constexpr char to_lower(char letter) {
  return letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
}

// The value of 1 to 18 digits, which cannot overflow, or -1 for any other text. The common case of ids and
// times, and quicker than from_chars.
constexpr std::int64_t short_number(std::string_view text) {
  if (text.empty() || text.size() > 18) {
    return -1;
  }
  std::int64_t value = 0;
  for (const char letter : text) {
    if (!is_digit(letter)) {
      return -1;
    }
    value = value * 10 + (letter - '0');
  }
  return value;
}

// Data frames save a column of integers with ".0" once it has held a missing value.
constexpr std::string_view without_point_zero(std::string_view text) {
  return text.ends_with(".0") ? text.substr(0, text.size() - 2) : text;
}

std::string lower_case(std::string_view text);

// A CRLF counts once.
std::int64_t count_line_breaks(std::string_view text);

bool is_utf8(std::string_view text);
void append_utf8(std::string& text, char32_t code_point);
std::string utf8_from_windows_1252(std::string_view text);

// For messages: printable, cut short, and in quotes.
std::string excerpt(std::string_view text);

}  // namespace shoal
