// The order of operations here decides some codes, and is FBGEMM's. No product is followed by a sum, so the
// compiler has nothing to fuse.
#include "shoal/layers/quantized/row_coding.h"

#include <algorithm>
#include <array>

#include "shoal/framework/error.h"

namespace shoal {
namespace {

struct NamedPrecision {
  Precision precision;
  std::string_view name;
};

constexpr std::array<NamedPrecision, 6> kPrecisions{{{Precision::fp32, "fp32"},
                                                     {Precision::fp16, "fp16"},
                                                     {Precision::fp8, "fp8"},
                                                     {Precision::int8, "int8"},
                                                     {Precision::int4, "int4"},
                                                     {Precision::int2, "int2"}}};

std::uint16_t checked_fp16(float value, std::string_view noun) {
  const std::uint16_t half = to_fp16(value);
  require(std::isfinite(from_fp16(half)), "the {} {} is too large for fp16", noun, value);
  return half;
}

template <int kBits>
void encode_integers(std::span<const float> values, std::byte* row) {
  float low = values.front();
  float high = low;
  for (const float value : values) {
    low = smaller(low, value);
    high = larger(high, value);
  }
  const auto most = static_cast<float>((1 << kBits) - 1);
  const std::uint16_t bias = checked_fp16(low, "value");
  // Eight bits count from the true minimum, and fewer from the rounded one.
  const float origin = kBits == 8 ? low : from_fp16(bias);
  std::uint16_t scale = checked_fp16((high - origin) / most, "scale");
  if (kBits < 8 && from_fp16(scale) == 0) {
    scale = to_fp16(1);
  }
  const float factor = kBits == 8 ? most / (high - low + 1e-8F) : 1 / from_fp16(scale);

  const std::array header{scale, bias};
  std::memcpy(row, header.data(), sizeof(header));
  constexpr Index kInByte = 8 / kBits;
  for (Index byte = 0; byte < count_of(values) / kInByte; ++byte) {
    std::uint32_t codes = 0;
    for (Index place = 0; place < kInByte; ++place) {
      const float code = smaller(larger((values[byte * kInByte + place] - origin) * factor, 0.0F), most);
      // The sum has the nearest integer in its low bits.
      codes |= bit_cast<std::uint32_t>(code + 0x1p23F) << (place * kBits);
    }
    row[sizeof(header) + byte] = static_cast<std::byte>(codes);
  }
}

}  // namespace

std::vector<std::string> precision_names() {
  std::vector<std::string> names;
  std::ranges::transform(kPrecisions, std::back_inserter(names),
                         [](const NamedPrecision& one) { return std::string(one.name); });
  return names;
}

std::string name_of(Precision precision) {
  return std::string(std::ranges::find(kPrecisions, precision, &NamedPrecision::precision)->name);
}

std::optional<Precision> precision_named(std::string_view name) {
  const auto* found = std::ranges::find(kPrecisions, name, &NamedPrecision::name);
  return found == kPrecisions.end() ? std::nullopt : std::optional(found->precision);
}

std::optional<Precision> precision_numbered(Index number) {
  const auto* found = std::ranges::find(
      kPrecisions, number, [](const NamedPrecision& one) { return static_cast<Index>(one.precision); });
  return found == kPrecisions.end() ? std::nullopt : std::optional(found->precision);
}

Fp8 Fp8::fitting(float largest) {
  constexpr std::uint8_t kFinestBias = 64;  // Leaves FBGEMM's own arithmetic among normal numbers.
  Fp8 format{.bias = kFinestBias};
  while (format.bias > 1 && format.largest_written() < largest) {
    --format.bias;
  }
  return format;
}

// The top exponent is never written.
float Fp8::largest_written() const {
  return decode(0x7fU - (1U << (7U - exponent_bits)));
}

std::uint8_t Fp8::encode(float value) const {
  const float size = std::min(std::abs(value), largest_written());
  const auto bits = bit_cast<std::uint32_t>(size);
  std::uint32_t code = 0;
  if (size < least_normal()) {
    code = static_cast<std::uint32_t>(std::rint(std::ldexp(size, bias + 6 - exponent_bits)));
  } else {
    const std::uint32_t exact = bits - rebias();
    code = (exact + (1U << (shift() - 1)) - 1 + ((exact >> shift()) & 1U)) >> shift();
  }
  return static_cast<std::uint8_t>(code | (std::signbit(value) ? 0x80U : 0));
}

void RowCoding::encode(std::span<const float> values, std::byte* row) const {
  require(std::ranges::all_of(values, [](float value) { return std::isfinite(value); }),
          "a value is not finite");
  if (precision == Precision::int8) {
    encode_integers<8>(values, row);
  } else if (precision == Precision::int4) {
    encode_integers<4>(values, row);
  } else if (precision == Precision::int2) {
    encode_integers<2>(values, row);
  } else if (precision == Precision::fp32) {
    std::memcpy(row, values.data(), values.size_bytes());
  } else if (precision == Precision::fp8) {
    std::ranges::transform(values, row, [this](float value) { return std::byte{fp8.encode(value)}; });
  } else {
    for (const float value : values) {
      const std::uint16_t half = checked_fp16(value, "value");
      std::memcpy(row, &half, sizeof(half));
      row += sizeof(half);
    }
  }
}

}  // namespace shoal
