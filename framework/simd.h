// Eight floats at a time, for tuned CPU kernels. The compiler maps them to the instruction set of the loop
// that `parallel_ranges` chose: one AVX2 register, or two of SSE or NEON.
#pragma once

#include <array>
#include <cstring>
#include <type_traits>

#include "shoal/framework/base.h"

namespace shoal {

using Float4 = float __attribute__((vector_size(16)));
using Float8 = float __attribute__((vector_size(32)));
using Int8 = std::int32_t __attribute__((vector_size(32)));
using Bits8 = std::uint32_t __attribute__((vector_size(32)));

// The most vectors of one row that fit in registers beside their operands.
constexpr Index kMostRowVectors = 8;

// A vector at any address of a float.
typedef float LooseFloat8 __attribute__((vector_size(32), aligned(4)));

inline Float8 load8(const float* from) {
  return *reinterpret_cast<const LooseFloat8*>(from);
}

inline void store8(float* to, const Float8& vector) {
  *reinterpret_cast<LooseFloat8*>(to) = vector;
}

inline void store_first(float* to, Index count, const Float8& vector) {
  if (count >= 8) {
    store8(to, vector);
    return;
  }
  // Spelt out, since a loop would become a call of memcpy.
  const Index quad = count & 4;
  const Index pair = count & 2;
  if (quad != 0) {
    std::memcpy(to, &vector, 4 * sizeof(float));
  }
  if (pair != 0) {
    to[quad] = vector[quad];
    to[quad + 1] = vector[quad + 1];
  }
  if (count % 2 != 0) {
    to[count - 1] = vector[count - 1];
  }
}

inline float sum8(const Float8& v) {
  const Float4 half = Float4{v[0], v[1], v[2], v[3]} + Float4{v[4], v[5], v[6], v[7]};
  const Float4 quarter = half + Float4{half[2], half[3], half[2], half[3]};
  return quarter[0] + quarter[1];
}

// Element i is the sum of vectors[i].
inline Float8 sum_each(const std::array<Float8, 8>& vectors) {
  const auto fold = [](const Float8& a, const Float8& b) {
    return __builtin_shufflevector(a, b, 0, 2, 8, 10, 4, 6, 12, 14) +
           __builtin_shufflevector(a, b, 1, 3, 9, 11, 5, 7, 13, 15);
  };
  const Float8 low = fold(fold(vectors[0], vectors[1]), fold(vectors[2], vectors[3]));
  const Float8 high = fold(fold(vectors[4], vectors[5]), fold(vectors[6], vectors[7]));
  return __builtin_shufflevector(low, high, 0, 1, 2, 3, 8, 9, 10, 11) +
         __builtin_shufflevector(low, high, 4, 5, 6, 7, 12, 13, 14, 15);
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
