#include "shoal/io/number_statistics.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "shoal/framework/error.h"
#include "shoal/io/number_transform.h"
#include "shoal/io/packed_text.h"

namespace shoal {
namespace {

constexpr unsigned kMantissaBits = 23;
constexpr unsigned kExponentsInBin = 8;
constexpr int kExponentOfUnit = 150;  // That at which a mantissa's last bit is worth 1.
constexpr unsigned kHalfBits = 64;

void pack_wide(std::string& packed, __uint128_t number) {
  pack(packed, static_cast<Index>(number >> kHalfBits));
  pack(packed, static_cast<Index>(number));
}

__uint128_t unpack_wide(std::string_view& packed) {
  const __uint128_t high = static_cast<std::uint64_t>(unpack_number(packed));
  return high << kHalfBits | static_cast<std::uint64_t>(unpack_number(packed));
}

}  // namespace

inline void NumberStatistics::Sums::add(float number) {
  const auto bits = std::bit_cast<std::uint32_t>(std::abs(number));
  // Subnormals have no hidden bit, and the scale of the smallest normal exponent.
  const std::uint32_t exponent = std::max(bits >> kMantissaBits, 1U);
  const std::int64_t mantissa = bits - ((exponent - 1) << kMantissaBits);
  const std::int64_t magnitude = mantissa << (exponent % kExponentsInBin);
  values[exponent / kExponentsInBin] += static_cast<__uint128_t>(number < 0 ? -magnitude : magnitude);
  squares[exponent / kExponentsInBin] += static_cast<std::uint64_t>(magnitude * magnitude);
  ++count;
}

NumberStatistics::Moments NumberStatistics::Sums::moments() const {
  if (count <= 0) {
    return {};
  }
  long double mean = 0;
  long double mean_square = 0;
  for (std::size_t bin = 0; bin < kBins; ++bin) {
    const int scale = static_cast<int>(bin * kExponentsInBin) - kExponentOfUnit;
    mean += std::ldexp(static_cast<long double>(static_cast<__int128_t>(values[bin])), scale) / count;
    mean_square += std::ldexp(static_cast<long double>(squares[bin]), 2 * scale) / count;
  }
  const auto deviation = static_cast<float>(std::sqrt(std::max(mean_square - mean * mean, 0.0L)));
  // Less than this is the rounding of the line above.
  const bool varies = std::isnormal(deviation) && deviation > std::abs(mean) * 0x1p-28L;
  return {static_cast<float>(mean), varies ? deviation : 1};
}

NumberStatistics::NumberStatistics(const RowFormat& format) {
  for (const ColumnSpec& spec : format.columns) {
    if (spec.standardize) {
      columns_[spec.name].resize(spec.from.size());
    }
  }
}

void NumberStatistics::add(const RowFormat& format, const RowBlock& raw) {
  std::vector<float> numbers;
  for (std::size_t c = 0; c < format.columns.size(); ++c) {
    const ColumnSpec& spec = format.columns[c];
    if (!spec.standardize) {
      continue;
    }
    numbers = raw.columns[c].numbers;
    transform_numbers(spec, numbers);
    std::vector<Sums>& sums = columns_[spec.name];
    sums.resize(spec.from.size());
    for (auto number = numbers.begin(); number != numbers.end();) {
      for (Sums& source : sums) {
        source.add(*number++);
      }
    }
  }
}

void NumberStatistics::merge(const NumberStatistics& other) {
  for (const auto& [name, theirs] : other.columns_) {
    std::vector<Sums>& mine = columns_[name];
    mine.resize(theirs.size());
    for (std::size_t source = 0; source < mine.size(); ++source) {
      mine[source].count += theirs[source].count;
      for (std::size_t bin = 0; bin < Sums::kBins; ++bin) {
        mine[source].values[bin] += theirs[source].values[bin];
        mine[source].squares[bin] += theirs[source].squares[bin];
      }
    }
  }
}

std::vector<NumberStatistics::Moments> NumberStatistics::moments(const ColumnSpec& spec) const {
  const auto found = columns_.find(spec.name);
  const std::size_t known = found == columns_.end() ? 0 : found->second.size();
  require(known == spec.from.size(), "data.columns.{} has {} numbers, but training standardised {}",
          spec.name, spec.from.size(), known);
  std::vector<Moments> result;
  for (const Sums& source : found->second) {
    result.push_back(source.moments());
  }
  return result;
}

std::string NumberStatistics::serialized() const {
  std::string packed;
  pack(packed, count_of(columns_));
  for (const auto& [name, sums] : columns_) {
    pack(packed, name);
    pack(packed, count_of(sums));
    for (const Sums& source : sums) {
      pack(packed, source.count);
      for (std::size_t bin = 0; bin < Sums::kBins; ++bin) {
        pack_wide(packed, source.values[bin]);
        pack_wide(packed, source.squares[bin]);
      }
    }
  }
  return packed;
}

NumberStatistics NumberStatistics::from_serialized(std::string_view packed) {
  NumberStatistics statistics;
  for (Index columns = unpack_number(packed); columns > 0; --columns) {
    std::vector<Sums>& sums = statistics.columns_[unpack_text(packed)];
    for (Index sources = unpack_number(packed); sources > 0; --sources) {
      Sums& source = sums.emplace_back();
      source.count = unpack_number(packed);
      for (std::size_t bin = 0; bin < Sums::kBins; ++bin) {
        source.values[bin] = unpack_wide(packed);
        source.squares[bin] = unpack_wide(packed);
      }
    }
  }
  return statistics;
}

}  // namespace shoal
