// Small operations on the text of data files.
#pragma once

#include <string>
#include <string_view>

namespace shoal {

constexpr bool is_digit(char letter) {
  return letter >= '0' && letter <= '9';
}

constexpr char to_lower(char letter) {
  return letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
}

constexpr bool is_letter(char letter) {
  return to_lower(letter) >= 'a' && to_lower(letter) <= 'z';
}

std::string lower_case(std::string_view text);

bool is_utf8(std::string_view text);
void append_utf8(std::string& text, char32_t code_point);
std::string utf8_from_windows_1252(std::string_view text);

// For messages: control characters and invalid bytes become escapes, so that data cannot drive a terminal.
std::string printable(std::string_view text);

// For messages: printable, cut short, and in quotes.
std::string excerpt(std::string_view text);

}  // namespace shoal
