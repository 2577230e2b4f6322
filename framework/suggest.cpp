#include "shoal/framework/suggest.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <numeric>

namespace shoal {
namespace {

// Comparing takes quadratic time, and nobody types a name this long.
constexpr std::size_t kLongestWord = 128;
constexpr std::size_t kMostEdits = 3;

std::string folded(std::string_view word) {
  std::string result;
  for (const unsigned char letter : word) {
    result += letter == '-' ? '_' : static_cast<char>(std::tolower(letter));
  }
  return result;
}

// The fewest insertions, deletions, replacements and swaps of neighbours that turn `from` into `to`.
std::size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<std::size_t> two_above(to.size() + 1);
  std::vector<std::size_t> above(to.size() + 1);
  std::vector<std::size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (std::size_t i = 1; i <= from.size(); ++i) {
    two_above.swap(above);
    above.swap(row);
    row[0] = i;
    for (std::size_t j = 1; j <= to.size(); ++j) {
      const std::size_t replaced = above[j - 1] + (from[i - 1] == to[j - 1] ? 0 : 1);
      row[j] = std::min({replaced, above[j] + 1, row[j - 1] + 1});
      if (i > 1 && j > 1 && from[i - 1] == to[j - 2] && from[i - 2] == to[j - 1]) {
        row[j] = std::min(row[j], two_above[j - 2] + 1);
      }
    }
  }
  return row.back();
}

}  // namespace

std::optional<std::string> near_miss(std::string_view word, const std::vector<std::string>& candidates) {
  std::optional<std::string> nearest;
  std::size_t fewest_edits = kMostEdits + 1;
  for (const std::string& candidate : candidates) {
    const std::size_t length = std::max(word.size(), candidate.size());
    if (length > kLongestWord) {
      continue;
    }
    const std::size_t edits = edit_distance(folded(word), folded(candidate));
    if (edits < fewest_edits && edits <= length / 3) {
      fewest_edits = edits;
      nearest = candidate;
    }
  }
  return nearest;
}

std::string suggest(std::string_view word, const std::vector<std::string>& candidates) {
  if (candidates.empty()) {
    return "";
  }
  if (const std::optional<std::string> nearest = near_miss(word, candidates)) {
    return fmt::format("; did you mean '{}'?", printable(*nearest));
  }
  return printable(fmt::format("; expected one of: {}", fmt::join(candidates, ", ")));
}

std::string printable(std::string_view text) {
  std::string result;
  unsigned char previous = 0;
  for (const unsigned char byte : text) {
    // U+0080 to U+009F are control characters too. In UTF-8 they are 0xC2 and then their number.
    const bool wide_control = previous == 0xC2 && byte >= 0x80 && byte <= 0x9F;
    if (wide_control) {
      result.pop_back();
    }
    if (byte == '\n') {
      result += "\\n";
    } else if (byte == '\t') {
      result += "\\t";
    } else if (byte < 0x20 || byte == 0x7F || wide_control) {
      result += fmt::format("\\u{:04X}", byte);
    } else {
      result += static_cast<char>(byte);
    }
    previous = byte;
  }
  return result;
}

}  // namespace shoal
