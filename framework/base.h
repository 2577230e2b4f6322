// Types and macros that host and device code share.
#pragma once

#include <cstddef>
#include <cstdint>

#ifdef __CUDACC__
#define SHOAL_HOST_DEVICE __host__ __device__ __forceinline__
#else
#define SHOAL_HOST_DEVICE inline __attribute__((always_inline))
#endif

namespace shoal {

// Counts and offsets. Signed and 64 bits wide, since a table may pass 2^31 elements.
using Index = std::int64_t;

// A feature id. Every bit pattern is valid.
using Id = std::int64_t;

enum class DType : std::uint8_t { f32, bf16, f64, i32, i64, u8 };

SHOAL_HOST_DEVICE constexpr Index size_of(DType type) {
  switch (type) {
    case DType::u8:
      return 1;
    case DType::bf16:
      return 2;
    case DType::f32:
    case DType::i32:
      return 4;
    default:
      return 8;
  }
}

SHOAL_HOST_DEVICE constexpr Index ceil_div(Index value, Index divisor) {
  return (value + divisor - 1) / divisor;
}

SHOAL_HOST_DEVICE constexpr Index round_up(Index value, Index multiple) {
  return ceil_div(value, multiple) * multiple;
}

// The last of `count` ascending numbers that is at most `value`, or else the first.
template <class T, class Count>
SHOAL_HOST_DEVICE Count last_up_to(const T* list, Count count, std::int64_t value) {
  Count low = 0;
  for (Count high = count; high - low > 1;) {
    const Count middle = (low + high) / 2;
    (list[middle] <= value ? low : high) = middle;
  }
  return low;
}

template <class Container>
constexpr Index count_of(const Container& container) {
  return static_cast<Index>(container.size());
}

}  // namespace shoal
