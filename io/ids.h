// From the text of a cell to a 64-bit id.
#pragma once

#include <algorithm>
#include <optional>
#include <string_view>

#include "shoal/framework/base.h"

namespace shoal {

struct ParsedId {
  Id id = 0;
  bool is_hashed = false;
};

// The plain decimal spelling of an int64, alone or before ".0", is that id. Any other text is its XXH3-64
// hash, so "007" and "7" differ. An empty cell has no id.
std::optional<ParsedId> parse_id(std::string_view cell);

// Text that is hashed like any other, yet probably stands for many ids: "NA" or "null", and "1.2E+17".
bool looks_missing(std::string_view text);
bool looks_rounded(std::string_view text);
constexpr std::size_t kLongestMissingWord = 4;

// Line breaks and the plus of a rounded number sort before the comma, and few other letters of ids do.
inline bool has_odd_letter(std::string_view text) {
  return std::ranges::any_of(text, [](unsigned char letter) { return letter < ','; });
}

// An InputError, which names no file, for an id that holds a line break.
void require_one_line(std::string_view text);

}  // namespace shoal
