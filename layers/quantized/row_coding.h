// The bytes of a packed row, which are those of FBGEMM's inference tables. docs/models.md describes them.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "shoal/framework/scalar.h"

namespace shoal {

// The numbers are FBGEMM's, and are stored in models.
enum class Precision : std::uint8_t { fp32 = 0, fp16 = 1, int8 = 2, int4 = 3, int2 = 4, fp8 = 6 };

std::vector<std::string> precision_names();
std::string name_of(Precision precision);
std::optional<Precision> precision_named(std::string_view name);
std::optional<Precision> precision_numbered(Index number);

SHOAL_HOST_DEVICE constexpr int bits_of(Precision precision) {
  switch (precision) {
    case Precision::fp32:
      return 32;
    case Precision::fp16:
      return 16;
    case Precision::int4:
      return 4;
    case Precision::int2:
      return 2;
    default:
      return 8;
  }
}

// Such a row starts with a scale and a bias in fp16.
SHOAL_HOST_DEVICE constexpr bool is_integer(Precision precision) {
  return precision == Precision::int8 || precision == Precision::int4 || precision == Precision::int2;
}

SHOAL_HOST_DEVICE constexpr int header_bytes(Precision precision) {
  return is_integer(precision) ? 4 : 0;
}

SHOAL_HOST_DEVICE float from_fp16(std::uint16_t bits) {
#ifdef __CUDA_ARCH__
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
#else
  const std::uint32_t magnitude = bits & 0x7fffU;
  const std::uint32_t rebias = magnitude >= 0x7c00U ? 255 - 31 : 127 - 15;
  const float value = magnitude < 0x400U ? static_cast<float>(magnitude) * 0x1p-24F
                                         : bit_cast<float>((magnitude << 13U) + (rebias << 23U));
  return bits == magnitude ? value : -value;
#endif
}

// Rounds to nearest even.
SHOAL_HOST_DEVICE std::uint16_t to_fp16(float value) {
#ifdef __CUDA_ARCH__
  std::uint16_t rounded;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(rounded) : "f"(value));
  return rounded;
#else
  const float size = std::abs(value);
  const auto bits = bit_cast<std::uint32_t>(size);
  std::uint32_t magnitude = std::isnan(value) ? 0x7e00U : 0x7c00U;
  if (size < 0x1p-14F) {
    // The last place of a half is 2^-24, as is that of this sum.
    magnitude = bit_cast<std::uint32_t>(size + 0.5F) - bit_cast<std::uint32_t>(0.5F);
  } else if (size < 0x1p16F) {
    magnitude = (bits - ((127U - 15U) << 23U) + 0xfffU + ((bits >> 13U) & 1U)) >> 13U;
  }
  return static_cast<std::uint16_t>(magnitude | (std::signbit(value) ? 0x8000U : 0));
#endif
}

// A sign, an exponent and a fraction in a byte. Every code is finite, so this is not the hardware's E4M3.
struct Fp8 {
  static constexpr int kMostExponentBits = 7;
  static constexpr int kMostBias = 126;

  std::uint8_t exponent_bits = 4;
  std::uint8_t bias = 7;

  // The usual exponent, and the bias that has the finest steps without cutting off `largest`.
  static Fp8 fitting(float largest);
  float largest_written() const;

  // These three turn a code's last seven bits into a float as if it were normal, and tell whether it is.
  SHOAL_HOST_DEVICE unsigned shift() const { return 16U + exponent_bits; }
  SHOAL_HOST_DEVICE std::uint32_t rebias() const { return (127U - bias) << 23U; }
  SHOAL_HOST_DEVICE float least_normal() const { return bit_cast<float>((128U - bias) << 23U); }

  SHOAL_HOST_DEVICE float decode(std::uint32_t code) const {
    const auto as_normal = bit_cast<float>(((code & 0x7fU) << shift()) + rebias());
    const float size = smaller(as_normal, 2 * as_normal - least_normal());
    return bit_cast<float>(bit_cast<std::uint32_t>(size) | (code & 0x80U) << 24U);
  }

  std::uint8_t encode(float value) const;
};

struct RowCoding {
  std::int32_t dim = 0;
  Precision precision = Precision::fp32;
  Fp8 fp8;

  bool fills_whole_bytes() const { return Index{dim} * bits_of(precision) % 8 == 0; }
  SHOAL_HOST_DEVICE Index bytes() const {
    return header_bytes(precision) + Index{dim} * bits_of(precision) / 8;
  }

  // A row may lie at any address.
  SHOAL_HOST_DEVICE float decode(const std::byte* row, Index column) const {
    if (precision == Precision::fp32) {
      return read<float>(row, column);
    }
    if (precision == Precision::fp16) {
      return from_fp16(read<std::uint16_t>(row, column));
    }
    if (precision == Precision::fp8) {
      return fp8.decode(read<std::uint8_t>(row, column));
    }
    const Index bit = column * bits_of(precision);
    const unsigned byte = read<std::uint8_t>(row + header_bytes(precision), bit / 8);
    const unsigned code = (byte >> (bit % 8)) & ((1U << bits_of(precision)) - 1);
    return static_cast<float>(code) * from_fp16(read<std::uint16_t>(row, 0)) +
           from_fp16(read<std::uint16_t>(row, 1));
  }

  // Fills `bytes()` of `row`. An InputError, which names no table, for a value that is not finite or fits no
  // fp16.
  void encode(std::span<const float> values, std::byte* row) const;

  template <class T>
  SHOAL_HOST_DEVICE static T read(const std::byte* array, Index element) {
    T value;
    memcpy(&value, array + element * Index{sizeof(T)}, sizeof(T));
    return value;
  }
};

}  // namespace shoal
