// Reads a short cell without a loop over its letters. The eight bytes that end with it must be readable.
#pragma once

// A call into the library would cost more than the hash of a short id.
#define XXH_INLINE_ALL
#include <xxhash.h>

#include <bit>
#include <cstring>
#include <string_view>

#include "shoal/framework/base.h"

namespace shoal {

// Up to eight letters in one integer, as if led by zeros.
class ShortCell {
 public:
  static constexpr std::size_t kLongest = 8;
  static_assert(std::endian::native == std::endian::little);

  // Takes the last `size` letters of the cell.
  ShortCell(std::string_view cell, std::size_t size) {
    std::memcpy(&digits_, cell.data() + cell.size() - kLongest, kLongest);
    // In two steps, as a shift by all 64 bits is undefined.
    const std::uint64_t before_cell = ~std::uint64_t{0} >> (4 * size) >> (4 * size);
    digits_ = (digits_ ^ each('0')) & ~before_cell;
  }

  bool has_only_digits() const { return (((digits_ + each(0x76)) | digits_) & each(0x80)) == 0; }

  // No sign, point, blank or line break, all of which sort before the digits.
  bool has_only_digits_and_letters() const {
    const std::uint64_t letters = digits_ ^ each('0');
    return ((letters - each('0')) & ~letters & each(0x80)) == 0;
  }

  // Joins neighbours into numbers of two digits, then four, then eight.
  std::int32_t value() const {
    const std::uint64_t twos = (digits_ * (1 + (10U << 8U)) >> 8U) & 0x00ff00ff00ff00ff;
    const std::uint64_t fours = (twos * (1 + (100U << 16U)) >> 16U) & 0x0000ffff0000ffff;
    return static_cast<std::int32_t>(fours * (1 + (std::uint64_t{10'000} << 32U)) >> 32U);
  }

 private:
  static constexpr std::uint64_t each(std::uint8_t byte) { return std::uint64_t{0x0101010101010101} * byte; }

  std::uint64_t digits_ = 0;  // Each letter's bits, less those of '0'.
};

// As parse_id, for a cell of more than eight letters.
inline bool read_long_id(std::string_view cell, Id& id) {
  constexpr std::size_t kMostSafeDigits = 18;
  constexpr std::uint64_t kScale = 100'000'000;
  std::uint64_t value = 0;
  bool has_only_digits = true;
  std::size_t size = (cell.size() - 1) % ShortCell::kLongest + 1;
  for (std::size_t end = size; end <= cell.size(); size = ShortCell::kLongest, end += size) {
    const ShortCell letters({cell.data(), end}, size);
    if (!letters.has_only_digits_and_letters()) {
      return false;
    }
    has_only_digits = has_only_digits && letters.has_only_digits();
    value = value * kScale + letters.value();
  }
  const bool is_number = has_only_digits && cell.front() != '0';
  id = static_cast<Id>(is_number ? value : XXH3_64bits(cell.data(), cell.size()));
  return !is_number || cell.size() <= kMostSafeDigits;
}

// As parse_id, for a cell that is not empty and has only digits and letters. Words of fewer than
// `shortest_word` letters are left out.
inline bool read_simple_id(std::string_view cell, std::size_t shortest_word, Id& id) {
  if (cell.size() > ShortCell::kLongest) {
    return read_long_id(cell, id);
  }
  const ShortCell letters(cell, cell.size());
  if (letters.has_only_digits() && (cell.front() != '0' || cell.size() == 1)) {
    id = letters.value();
    return true;
  }
  id = static_cast<Id>(XXH3_64bits(cell.data(), cell.size()));
  return letters.has_only_digits_and_letters() && cell.size() >= shortest_word;
}

}  // namespace shoal
