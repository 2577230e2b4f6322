#include "shoal/io/packed_text.h"

#include <charconv>

#include "shoal/framework/error.h"

namespace shoal {

void pack(std::string& packed, Index number) {
  packed += std::to_string(number);
  packed += ' ';
}

void pack(std::string& packed, std::string_view text) {
  pack(packed, count_of(text));
  packed += text;
}

Index unpack_number(std::string_view& packed) {
  Index number = 0;
  const char* end = packed.data() + packed.size();
  const auto [stop, error] = std::from_chars(packed.data(), end, number);
  require(error == std::errc() && stop != end && *stop == ' ', "what was saved about the data is damaged");
  packed = {stop + 1, end};
  return number;
}

std::string unpack_text(std::string_view& packed) {
  const Index size = unpack_number(packed);
  require(size >= 0 && size <= count_of(packed), "what was saved about the data is damaged");
  std::string text(packed.substr(0, size));
  packed.remove_prefix(size);
  return text;
}

}  // namespace shoal
