#include "shoal/io/number_transform.h"

#include <bit>
#include <cmath>

namespace shoal {
namespace {

// Within 3 units of the last place, for a finite x >= 0. Unlike std::log1p it vectorises, and does not depend
// on the C library.
float log_one_plus(float x) {
  constexpr std::int32_t kRootOfHalf = 0x3f3504f3;
  constexpr int kMantissaBits = 23;
  constexpr float kLogOfTwo = 0.693147182F;
  const float sum = 1 + x;
  const auto bits = std::bit_cast<std::int32_t>(sum);
  const std::int32_t exponent = (bits - kRootOfHalf) >> kMantissaBits;
  // From the root of a half to that of 2, less one. Where that is x itself, the sum has lost digits of it.
  const float rest = exponent == 0 ? x : std::bit_cast<float>(bits - (exponent << kMantissaBits)) - 1;
  // The series of 2 atanh(s).
  const float s = rest / (2 + rest);
  const float z = s * s;
  const float tail = z * (2.0F / 3 + z * (2.0F / 5 + z * (2.0F / 7 + z * (2.0F / 9))));
  return static_cast<float>(exponent) * kLogOfTwo + (2 * s + s * tail);
}

}  // namespace

void transform_numbers(const ColumnSpec& spec, std::span<float> numbers) {
  const float default_value = spec.default_value;
  for (float& number : numbers) {
    number = std::isnan(number) ? default_value : number;
  }
  if (spec.log1p) {
    for (float& number : numbers) {
      number = std::copysign(log_one_plus(std::abs(number)), number);
    }
  }
}

}  // namespace shoal
