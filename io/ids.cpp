#include "shoal/io/ids.h"

#include <xxhash.h>

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <limits>
#include <utility>

#include "shoal/framework/error.h"
#include "shoal/io/text.h"

namespace shoal {

std::optional<ParsedId> parse_id(std::string_view cell) {
  if (cell.empty()) {
    return std::nullopt;
  }
  const std::string_view number = without_point_zero(cell);
  const bool has_needless_zero = (number.size() > 1 && number.starts_with('0')) || number.starts_with("-0");
  Id id = 0;
  const char* end = number.data() + number.size();
  const auto [stop, error] = std::from_chars(number.data(), end, id);
  if (error == std::errc() && stop == end && !has_needless_zero) {
    return ParsedId{id, false};
  }
  return ParsedId{static_cast<Id>(XXH3_64bits(cell.data(), cell.size())), true};
}

bool looks_missing(std::string_view text) {
  constexpr std::array<std::string_view, 8> kMissing{"na",  "n/a",  "#n/a", "<na>",
                                                     "nan", "null", "none", "\\n"};
  return text.size() <= kLongestMissingWord &&
         std::ranges::find(kMissing, lower_case(text)) != kMissing.end();
}

bool looks_rounded(std::string_view text) {
  return text.find("E+") != std::string_view::npos && is_digit(text.front()) &&
         text.find_first_not_of("0123456789.,E+") == std::string_view::npos;
}

inline IdDictionary::Slot& IdDictionary::slot_of(Id id) {
  const std::size_t mask = slots_.size() - 1;
  // Fibonacci hashing spreads consecutive ids with no collisions, and so with no mispredicted branches.
  constexpr std::uint64_t kGoldenRatio = 0x9e3779b97f4a7c15ULL;
  std::size_t place = (static_cast<std::uint64_t>(id) * kGoldenRatio) >> std::countl_zero(mask);
  while (slots_[place].is_used && slots_[place].id != id) {
    place = (place + 1) & mask;
  }
  return slots_[place];
}

void IdDictionary::grow() {
  const std::vector<Slot> old = std::exchange(slots_, std::vector<Slot>(2 * slots_.size()));
  for (const Slot& slot : old) {
    if (slot.is_used) {
      slot_of(slot.id) = slot;
    }
  }
}

std::uint32_t IdDictionary::add(std::string_view cell) {
  // Most cells repeat a plain positive number.
  if (const Id id = short_number(cell); id > 0 && cell.front() != '0') {
    if (const Slot& slot = slot_of(id); slot.is_used && !slot.is_hashed) {
      return slot.number;
    }
  }
  return add_any(cell);
}

std::uint32_t IdDictionary::add_any(std::string_view cell) {
  const std::optional<ParsedId> parsed = parse_id(cell);
  if (!parsed) {
    refuse("the cell is empty");
  }
  const std::string_view text = parsed->is_hashed ? cell : std::string_view();
  Slot& slot = slot_of(parsed->id);
  if (slot.is_used) {
    const std::string& known_text = texts_[slot.number];
    if (known_text != text) {
      refuse("{} and {} differ, but both have the id {}; rename one", excerpt(cell),
             excerpt(known_text.empty() ? std::to_string(parsed->id) : known_text), parsed->id);
    }
    return slot.number;
  }
  if (text.find_first_of("\r\n") != std::string_view::npos) {
    refuse("the id {} spans lines; is a quote out of place?", excerpt(text));
  }
  constexpr std::size_t kMostIds = std::numeric_limits<std::uint32_t>::max();
  require(ids_.size() < kMostIds, "the column has more than the limit of {} distinct ids", kMostIds);
  const auto number = static_cast<std::uint32_t>(ids_.size());
  slot = {.id = parsed->id, .number = number, .is_used = true, .is_hashed = parsed->is_hashed};
  ids_.push_back(parsed->id);
  texts_.emplace_back(text);
  if (2 * ids_.size() > slots_.size()) {
    grow();
  }
  return number;
}

}  // namespace shoal
