#include "shoal/io/ids.h"

#include <xxhash.h>

#include <charconv>
#include <limits>

#include "shoal/framework/error.h"
#include "shoal/io/text.h"

namespace shoal {

std::optional<ParsedId> parse_id(std::string_view cell) {
  if (cell.empty()) {
    return std::nullopt;
  }
  const std::string_view number = cell.ends_with(".0") ? cell.substr(0, cell.size() - 2) : cell;
  const bool has_needless_zero = (number.size() > 1 && number.starts_with('0')) || number.starts_with("-0");
  Id id = 0;
  const char* end = number.data() + number.size();
  const auto [stop, error] = std::from_chars(number.data(), end, id);
  if (error == std::errc() && stop == end && !has_needless_zero) {
    return ParsedId{id, false};
  }
  return ParsedId{static_cast<Id>(XXH3_64bits(cell.data(), cell.size())), true};
}

std::uint32_t IdDictionary::add(std::string_view cell) {
  const std::optional<ParsedId> parsed = parse_id(cell);
  if (!parsed) {
    refuse("the cell is empty");
  }
  const std::string_view text = parsed->is_hashed ? cell : std::string_view();
  if (const auto known = numbers_.find(parsed->id); known != numbers_.end()) {
    const std::string& known_text = texts_[known->second];
    if (known_text != text) {
      refuse("{} and {} differ, but both have the id {}; rename one", excerpt(cell),
             excerpt(known_text.empty() ? std::to_string(parsed->id) : known_text), parsed->id);
    }
    return known->second;
  }
  if (text.find_first_of("\r\n") != std::string_view::npos) {
    refuse("the id {} spans lines; is a quote out of place?", excerpt(text));
  }
  constexpr std::size_t kMostIds = std::numeric_limits<std::uint32_t>::max();
  require(ids_.size() < kMostIds, "the column has more than the limit of {} distinct ids", kMostIds);
  const auto number = static_cast<std::uint32_t>(ids_.size());
  numbers_.emplace(parsed->id, number);
  ids_.push_back(parsed->id);
  texts_.emplace_back(text);
  return number;
}

}  // namespace shoal
