// Relaxed integer atomics for kernels. There is none for floats: their sum would depend on timing.
#pragma once

#include "shoal/framework/scalar.h"

namespace shoal {

// Each returns what the word held before.

SHOAL_HOST_DEVICE std::int32_t atomic_add(std::int32_t* word, std::int32_t amount) {
#ifdef __CUDA_ARCH__
  return atomicAdd(word, amount);
#else
  return __atomic_fetch_add(word, amount, __ATOMIC_RELAXED);
#endif
}

SHOAL_HOST_DEVICE std::int64_t atomic_add(std::int64_t* word, std::int64_t amount) {
#ifdef __CUDA_ARCH__
  return static_cast<std::int64_t>(
      atomicAdd(reinterpret_cast<unsigned long long*>(word), static_cast<unsigned long long>(amount)));
#else
  return __atomic_fetch_add(word, amount, __ATOMIC_RELAXED);
#endif
}

template <class Word>
SHOAL_HOST_DEVICE Word atomic_exchange_if(Word* word, Word expected, Word desired) {
#ifdef __CUDA_ARCH__
  if constexpr (sizeof(Word) == 8) {
    return atomicCAS(reinterpret_cast<unsigned long long*>(word), expected, desired);
  } else {
    return atomicCAS(word, expected, desired);
  }
#else
  __atomic_compare_exchange_n(word, &expected, desired, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
  return expected;
#endif
}

template <class Word>
SHOAL_HOST_DEVICE Word atomic_load(const Word* word) {
#ifdef __CUDA_ARCH__
  return *static_cast<const volatile Word*>(word);
#else
  return __atomic_load_n(word, __ATOMIC_RELAXED);
#endif
}

SHOAL_HOST_DEVICE void atomic_min(std::int32_t* word, std::int32_t value) {
#ifdef __CUDA_ARCH__
  atomicMin(word, value);
#else
  std::int32_t seen = atomic_load(word);
  while (value < seen) {
    const std::int32_t before = atomic_exchange_if(word, seen, value);
    seen = before == seen ? value : before;
  }
#endif
}

// Makes this thread's earlier writes visible before its later ones.
SHOAL_HOST_DEVICE void release_fence() {
#ifdef __CUDA_ARCH__
  __threadfence();
#else
  __atomic_thread_fence(__ATOMIC_RELEASE);
#endif
}

// A sum of floats that many threads add to and that still repeats bit for bit, as it is kept in fixed
// point. It resolves 2^-44 and holds magnitudes below 2^19. Starts as zero bytes.
struct ExactSum {
  static constexpr float kScale = 0x1p44F;

  std::int64_t fixed;

  SHOAL_HOST_DEVICE void add(float value) {
    // A NaN has no integer; it reaches the other gradients, which are checked.
    if (fabsf(value) < 0x1p18F && value != 0.0F) {
      atomic_add(&fixed, static_cast<std::int64_t>(rintf(value * kScale)));
    }
  }

  SHOAL_HOST_DEVICE float value() const { return static_cast<float>(fixed) / kScale; }
};

}  // namespace shoal
