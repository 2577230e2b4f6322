// Arithmetic on single numbers, for host and device. The host versions vectorise.
#pragma once

#include <cmath>
#include <cstring>

#include "shoal/framework/base.h"

namespace shoal {

template <class To, class From>
SHOAL_HOST_DEVICE To bit_cast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof(to));
  return to;
}

template <class T>
SHOAL_HOST_DEVICE constexpr T smaller(T a, T b) {
  return b < a ? b : a;
}

template <class T>
SHOAL_HOST_DEVICE constexpr T larger(T a, T b) {
  return a < b ? b : a;
}

// Of numbers that are not negative. A GPU divides 32 bits many times faster than 64.
SHOAL_HOST_DEVICE Index quotient(Index value, Index divisor) {
  if ((value | divisor) >> 32 == 0) {
    return static_cast<std::uint32_t>(value) / static_cast<std::uint32_t>(divisor);
  }
  return value / divisor;
}

SHOAL_HOST_DEVICE float from_bf16(std::uint16_t bits) {
  return bit_cast<float>(static_cast<std::uint32_t>(bits) << 16U);
}

// Rounds to nearest even.
SHOAL_HOST_DEVICE std::uint16_t to_bf16(float value) {
#ifdef __CUDA_ARCH__
  std::uint16_t rounded;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(rounded) : "f"(value));
  return rounded;
#else
  constexpr std::uint16_t kNan = 0x7fff;
  const auto bits = bit_cast<std::uint32_t>(value);
  return std::isnan(value) ? kNan
                           : static_cast<std::uint16_t>((bits + 0x7fffU + ((bits >> 16U) & 1U)) >> 16U);
#endif
}

// Rounds up with the probability of the distance covered, so that small steps add up as they would in fp32.
SHOAL_HOST_DEVICE std::uint16_t to_bf16_at_random(float value, std::uint32_t random_bits) {
  constexpr std::uint32_t kInfinity = 0x7f800000;
  const auto bits = bit_cast<std::uint32_t>(value);
  const bool finite = (bits & kInfinity) != kInfinity;
  return static_cast<std::uint16_t>((bits + (finite ? random_bits >> 16U : 0)) >> 16U);
}

// The high word of the product: `bits` taken as a fraction of `bound`.
SHOAL_HOST_DEVICE Index scale_to(std::uint64_t bits, Index bound) {
#ifdef __CUDA_ARCH__
  return static_cast<Index>(__umul64hi(bits, static_cast<std::uint64_t>(bound)));
#else
  return static_cast<Index>(static_cast<__uint128_t>(bits) * static_cast<std::uint64_t>(bound) >> 64U);
#endif
}

namespace detail {

// For a float or a vector of them, with `Bits` the unsigned type of the same size.
template <class Real, class Bits>
inline __attribute__((always_inline)) Real polynomial_exponential(Real x) {
  constexpr float kLimit = 80.0F;
  constexpr float kRounder = 0x1.8p23F;  // Adding it leaves the nearest integer in the low bits.
  const Real limit = Real{} + kLimit;
  const Real floored = x < -limit ? -limit : x;
  const Real clamped = limit < floored ? limit : floored;
  const Real shifted = clamped * 1.44269504F + kRounder;
  const Real twos = shifted - kRounder;
  const Real rest = (clamped - twos * 0.693359375F) + twos * 2.12194440e-4F;  // ln 2, in two parts.
  Real series = rest * (1.0F / 720) + 1.0F / 120;
  series = series * rest + 1.0F / 24;
  series = series * rest + 1.0F / 6;
  series = series * rest + 0.5F;
  series = series * rest + 1.0F;
  series = series * rest + 1.0F;
  const Real power = __builtin_bit_cast(Real, (__builtin_bit_cast(Bits, shifted) + 127U) << 23U);
  return x < -limit ? Real{} : series * power;
}

}  // namespace detail

// e^x to a few units in the last place. The host version saturates at e^80, and gives 0 below e^-80 so
// that no slow subnormal number arises from it.
SHOAL_HOST_DEVICE float exponential(float x) {
#ifdef __CUDA_ARCH__
  return __expf(x);
#else
  return detail::polynomial_exponential<float, std::uint32_t>(x);
#endif
}

SHOAL_HOST_DEVICE float sigmoid(float x) {
#ifdef __CUDA_ARCH__
  return __fdividef(1.0F, 1.0F + exponential(-x));
#else
  return 1.0F / (1.0F + exponential(-x));
#endif
}

// For a float or a Pack.
template <class Real>
SHOAL_HOST_DEVICE Real silu(const Real& x) {
  return x * sigmoid(x);
}

template <class Real>
SHOAL_HOST_DEVICE Real silu_slope(const Real& x) {
  const Real s = sigmoid(x);
  return s * (1.0F + x * (1.0F - s));
}

}  // namespace shoal
