// Eight floats at a time, for tuned CPU kernels. The compiler maps them to the instruction set of the loop
// that `parallel_ranges` chose: one AVX2 register, or two of SSE or NEON.
#pragma once

#include <cstring>
#include <type_traits>

#include "shoal/framework/base.h"

namespace shoal {

using Float8 = float __attribute__((vector_size(32)));

// The most vectors of one row that fit in registers beside their operands.
constexpr Index kMostRowVectors = 8;

inline Float8 load8(const float* from) {
  Float8 vector;
  std::memcpy(&vector, from, sizeof(vector));
  return vector;
}

inline void store8(float* to, const Float8& vector) {
  std::memcpy(to, &vector, sizeof(vector));
}

inline float sum8(const Float8& v) {
  using Float4 = float __attribute__((vector_size(16)));
  const Float4 half = Float4{v[0], v[1], v[2], v[3]} + Float4{v[4], v[5], v[6], v[7]};
  const Float4 quarter = half + Float4{half[2], half[3], half[2], half[3]};
  return quarter[0] + quarter[1];
}

// Calls body(constant) for a count from 1 to kMostRowVectors, so that its loops unroll into registers.
template <Index kCount = kMostRowVectors, class Body>
void with_vector_count(Index count, const Body& body) {
  if constexpr (kCount > 1) {
    if (count < kCount) {
      with_vector_count<kCount - 1>(count, body);
      return;
    }
  }
  body(std::integral_constant<Index, kCount>{});
}

}  // namespace shoal
