// Counter-based random numbers. A draw is a pure function of a key, and a key is built from what the number
// is for (seed, layer, step, sample, id), never from a rank or a slot. Changing anything here changes runs.
#pragma once

#include <cmath>
#include <string_view>

#include "shoal/framework/scalar.h"

namespace shoal {

// The finaliser of SplitMix64: a bijection in which each input bit reaches every output bit.
SHOAL_HOST_DEVICE constexpr std::uint64_t mix64(std::uint64_t x) {
  x = (x ^ (x >> 30U)) * 0xbf58476d1ce4e5b9ULL;
  x = (x ^ (x >> 27U)) * 0x94d049bb133111ebULL;
  return x ^ (x >> 31U);
}

// The finaliser of MurmurHash3, for loops that must vectorise without 64-bit multiplies.
template <class Bits>
SHOAL_HOST_DEVICE constexpr Bits mix32(Bits x) {
  x = (x ^ (x >> 16U)) * 0x85ebca6bU;
  x = (x ^ (x >> 13U)) * 0xc2b2ae35U;
  return x ^ (x >> 16U);
}

class RandomKey {
 public:
  RandomKey() = default;
  SHOAL_HOST_DEVICE explicit constexpr RandomKey(std::uint64_t seed) : state_(mix64(seed + kGamma)) {}

  // An independent key for one step, sample, id and so on.
  SHOAL_HOST_DEVICE constexpr RandomKey with(std::int64_t number) const { return RandomKey(bits64(number)); }

  constexpr RandomKey with(std::string_view name) const {
    RandomKey key = with(count_of(name));
    for (const char letter : name) {
      key = key.with(static_cast<unsigned char>(letter));
    }
    return key;
  }

  SHOAL_HOST_DEVICE constexpr std::uint64_t bits64(std::int64_t counter) const {
    return mix64(state_ + static_cast<std::uint64_t>(counter) * kGamma);
  }

  // For a std::uint32_t or a vector of them.
  template <class Bits>
  SHOAL_HOST_DEVICE constexpr Bits bits32(Bits counter) const {
    const auto low = static_cast<std::uint32_t>(state_);
    const auto high = static_cast<std::uint32_t>(state_ >> 32U);
    return mix32(mix32(counter + low) ^ high);
  }

  // Uniform on [0, bound), with a bias below bound / 2^64.
  SHOAL_HOST_DEVICE Index below(std::int64_t counter, Index bound) const {
    return scale_to(bits64(counter), bound);
  }

  // Uniform on the open interval (0, 1).
  SHOAL_HOST_DEVICE float uniform(std::int64_t counter) const { return to_unit(bits64(counter)); }

  // Standard normal, by the Box-Muller transform.
  SHOAL_HOST_DEVICE float normal(std::int64_t counter) const {
    const std::uint64_t bits = bits64(counter);
    const float radius = sqrtf(-2.0F * logf(to_unit(bits)));
    return radius * cosf(6.2831853F * to_unit(bits << 32U));
  }

 private:
  static constexpr std::uint64_t kGamma = 0x9e3779b97f4a7c15ULL;

  SHOAL_HOST_DEVICE static float to_unit(std::uint64_t bits) {
    return (static_cast<float>(bits >> 41U) + 0.5F) * 0x1p-23F;
  }

  std::uint64_t state_ = 0;
};

}  // namespace shoal
