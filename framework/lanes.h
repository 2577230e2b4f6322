#pragma once

#include <type_traits>

#include "shoal/framework/scalar.h"

namespace shoal {

// The workers of one row: a warp or a part of one on a GPU, the vector unit on a CPU. Within a row, column c
// always falls to the same worker, which may therefore read back what it wrote there.
template <int kThreads>
struct LanesOf {
#ifdef __CUDA_ARCH__
  static constexpr int kCount = kThreads;

  __device__ static unsigned members() {
    return ~0U >> (32 - kCount) << (threadIdx.x % 32 / kCount * kCount);
  }
#else
  static constexpr int kCount = 1;
#endif

  static constexpr int kOnGpu = kThreads;

  int lane = 0;

  SHOAL_HOST_DEVICE static LanesOf of_thread(unsigned thread) { return {static_cast<int>(thread % kOnGpu)}; }

  // True for one worker, which writes what the row has only one of.
  SHOAL_HOST_DEVICE bool leader() const { return lane == 0; }

  template <class Body>
  SHOAL_HOST_DEVICE void each(Index width, const Body& body) const {
#ifdef __CUDA_ARCH__
    for (int c = lane; c < width; c += kCount) {
      body(c);
    }
#else
#pragma omp simd
    for (Index c = 0; c < width; ++c) {
      body(c);
    }
#endif
  }

  // Every worker gets the total.
  template <class Term>
  SHOAL_HOST_DEVICE float sum(Index width, const Term& term) const {
    float total = 0;
#ifdef __CUDA_ARCH__
    for (int c = lane; c < width; c += kCount) {
      total += term(c);
    }
    for (int distance = kCount / 2; distance > 0; distance /= 2) {
      total += __shfl_xor_sync(members(), total, distance);
    }
#else
#pragma omp simd reduction(+ : total)
    for (Index c = 0; c < width; ++c) {
      total += term(c);
    }
#endif
    return total;
  }

  template <class Term>
  SHOAL_HOST_DEVICE float highest(Index width, const Term& term) const {
    float most = -INFINITY;
#ifdef __CUDA_ARCH__
    for (int c = lane; c < width; c += kCount) {
      most = larger(most, term(c));
    }
    for (int distance = kCount / 2; distance > 0; distance /= 2) {
      most = larger(most, __shfl_xor_sync(members(), most, distance));
    }
#else
#pragma omp simd reduction(max : most)
    for (Index c = 0; c < width; ++c) {
      most = larger(most, term(c));
    }
#endif
    return most;
  }

  // body(lane), by all workers together, for each lane that says it is `chosen`.
  template <class Body>
  SHOAL_HOST_DEVICE void each_that(bool chosen, const Body& body) const {
    static_assert(kThreads == 32);
#ifdef __CUDA_ARCH__
    for (unsigned left = __ballot_sync(~0U, chosen); left != 0; left &= left - 1) {
      body(__ffs(static_cast<int>(left)) - 1);
    }
#else
    if (chosen) {
      body(0);
    }
#endif
  }

  // Another worker's value, of 4 or 8 bytes. All workers ask together.
  template <class T>
  SHOAL_HOST_DEVICE T read(T mine, [[maybe_unused]] int of_lane) const {
#ifdef __CUDA_ARCH__
    using Word = std::conditional_t<sizeof(T) == 8, unsigned long long, unsigned>;
    return bit_cast<T>(__shfl_sync(members(), bit_cast<Word>(mine), of_lane, kCount));
#else
    return mine;
#endif
  }

  // Lets every worker see what the others have written.
  SHOAL_HOST_DEVICE void meet() const {
#ifdef __CUDA_ARCH__
    __syncwarp(members());
#endif
  }
};

using Lanes = LanesOf<32>;

}  // namespace shoal
