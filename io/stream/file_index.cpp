#include "shoal/io/stream/file_index.h"

#include <bit>
#include <cmath>

#include "shoal/framework/random.h"
#include "shoal/io/packed_text.h"

namespace shoal {
namespace {

// Rows are the coefficients of a polynomial, modulo a prime.
constexpr std::uint64_t kPrime = (std::uint64_t{1} << 61U) - 1;
constexpr std::uint64_t kBase = 0x0b1f'6d3c'97a4'e525;

std::uint64_t multiply_add(std::uint64_t a, std::uint64_t b, std::uint64_t c) {
  const __uint128_t wide = static_cast<__uint128_t>(a) * b + c;
  const auto folded = static_cast<std::uint64_t>((wide & kPrime) + (wide >> 61U));
  return folded % kPrime;
}

std::uint64_t power_of_base(Index exponent) {
  std::uint64_t result = 1;
  for (std::uint64_t square = kBase; exponent > 0; exponent /= 2, square = multiply_add(square, square, 0)) {
    result = exponent % 2 == 1 ? multiply_add(result, square, 0) : result;
  }
  return result;
}

void absorb(std::uint64_t& hash, std::int64_t value) {
  hash = mix64(hash + 0x9e3779b97f4a7c15ULL + static_cast<std::uint64_t>(value));
}

// Formats differ in how they spell a missing number and a zero.
std::int64_t bits_of(float number) {
  return std::isnan(number) ? -1 : std::int64_t{std::bit_cast<std::uint32_t>(number + 0.0F)};
}

void absorb_bags(const RowColumn& column, std::vector<std::uint64_t>& hashes) {
  for (std::size_t row = 0; row + 1 < column.offsets.size(); ++row) {
    std::uint64_t hash = hashes[row];
    for (Index entry = column.offsets[row]; entry < column.offsets[row + 1]; ++entry) {
      absorb(hash, column.ids[entry]);
      if (column.weighted) {
        absorb(hash, bits_of(column.weights[entry]));
      }
    }
    absorb(hash, column.offsets[row + 1] - column.offsets[row]);
    hashes[row] = hash;
  }
}

}  // namespace

void RowHash::add(const RowBlock& raw) {
  if (raw.rows == 0) {
    return;
  }
  std::vector<std::uint64_t> hashes(raw.rows);
  for (const RowColumn& column : raw.columns) {
    const Index width = count_of(column.numbers) / raw.rows;
    for (Index source = 0; source < width; ++source) {
      for (Index row = 0; row < raw.rows; ++row) {
        absorb(hashes[row], bits_of(column.numbers[row * width + source]));
      }
    }
    for (std::size_t row = 0; row < column.times.size(); ++row) {
      absorb(hashes[row], column.times[row]);
    }
    absorb_bags(column, hashes);
  }
  for (const std::uint64_t hash : hashes) {
    value = multiply_add(value, kBase, hash);
  }
  rows += raw.rows;
}

void RowHash::append(const RowHash& later) {
  value = multiply_add(value, power_of_base(later.rows), later.value);
  rows += later.rows;
}

// A part grows to a sixteenth of all before it, so their number grows with the logarithm of the rows.
void StatisticsTrail::append(const Part& later) {
  constexpr Index kFewestRows = 65536;
  if (parts_.empty() || parts_.back().rows >= std::max(kFewestRows, rows_ / 16)) {
    parts_.emplace_back();
  }
  parts_.back().rows += later.rows;
  parts_.back().statistics.merge(later.statistics);
  rows_ += later.rows;
}

StatisticsTrail::Part StatisticsTrail::within(Index rows) const {
  Part total;
  for (auto part = parts_.begin(); part != parts_.end() && total.rows + part->rows <= rows; ++part) {
    total.rows += part->rows;
    total.statistics.merge(part->statistics);
  }
  return total;
}

void FileIndex::append(const FileIndex& later, Index spacing) {
  for (const Mark& mark : later.marks) {
    if (marks.empty() || mark.place - marks.back().place >= spacing) {
      marks.push_back({mark.place, rows() + mark.row});
    }
  }
  hash.append(later.hash);
  notes.merge(later.notes);
  for (const StatisticsTrail::Part& part : later.statistics.parts()) {
    statistics.append(part);
  }
}

std::string FileIndex::serialized() const {
  std::string packed;
  pack(packed, count_of(marks));
  Mark before;
  for (const Mark& mark : marks) {
    pack(packed, mark.place - before.place);
    pack(packed, mark.row - before.row);
    before = mark;
  }
  pack(packed, static_cast<Index>(hash.value));
  pack(packed, hash.rows);
  pack(packed, notes.serialized());
  for (const StatisticsTrail::Part& part : statistics.parts()) {
    pack(packed, part.rows);
    pack(packed, part.statistics.serialized());
  }
  return packed;
}

FileIndex FileIndex::from_serialized(std::string_view packed) {
  FileIndex index;
  index.marks.resize(unpack_number(packed));
  Mark before;
  for (Mark& mark : index.marks) {
    mark.place = before.place + unpack_number(packed);
    mark.row = before.row + unpack_number(packed);
    before = mark;
  }
  index.hash.value = static_cast<std::uint64_t>(unpack_number(packed));
  index.hash.rows = unpack_number(packed);
  index.notes = RowNotes::from_serialized(unpack_text(packed));
  while (!packed.empty()) {
    index.statistics.append({unpack_number(packed), NumberStatistics::from_serialized(unpack_text(packed))});
  }
  return index;
}

}  // namespace shoal
