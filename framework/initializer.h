#pragma once

#include "shoal/framework/random.h"

namespace shoal {

// The first values of a parameter or a table row.
struct Initializer {
  enum class Kind : std::uint8_t { zeros, uniform, normal, truncated_normal, ones };

  Kind kind = Kind::zeros;
  float scale = 0;  // The bound of a uniform, or the deviation of a normal.

  static Initializer uniform(double bound) { return {Kind::uniform, static_cast<float>(bound)}; }
  static Initializer normal(double deviation) { return {Kind::normal, static_cast<float>(deviation)}; }

  // Redrawn beyond two deviations.
  static Initializer truncated_normal(double deviation) {
    return {Kind::truncated_normal, static_cast<float>(deviation)};
  }

  static Initializer xavier_uniform(Index in, Index out) {
    return uniform(std::sqrt(6.0 / static_cast<double>(in + out)));
  }

  static Initializer xavier_normal(Index in, Index out) {
    return normal(std::sqrt(2.0 / static_cast<double>(in + out)));
  }

  static Initializer bias_after(Index in) { return uniform(1 / std::sqrt(static_cast<double>(in))); }

  // Element `index`, counted in the global shape.
  SHOAL_HOST_DEVICE float operator()(RandomKey key, Index index) const {
    if (kind == Kind::zeros || kind == Kind::ones) {
      return kind == Kind::ones ? 1 : 0;
    }
    if (kind == Kind::uniform) {
      return scale * (2 * key.uniform(index) - 1);
    }
    float value = key.normal(index);
    while (kind == Kind::truncated_normal && fabsf(value) > 2) {
      key = key.with(index);
      value = key.normal(index);
    }
    return scale * value;
  }
};

}  // namespace shoal
