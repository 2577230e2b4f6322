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
    return static_cast<Word>(atomicCAS(reinterpret_cast<unsigned long long*>(word), expected, desired));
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

// The same, but it may be old: a GPU serves it from the nearest cache, where a busy word delays nobody.
template <class Word>
SHOAL_HOST_DEVICE Word cached_load(const Word* word) {
#ifdef __CUDA_ARCH__
  return __ldca(word);
#else
  return atomic_load(word);
#endif
}

template <class Word>
SHOAL_HOST_DEVICE void atomic_store(Word* word, Word value) {
#ifdef __CUDA_ARCH__
  *static_cast<volatile Word*>(word) = value;
#else
  __atomic_store_n(word, value, __ATOMIC_RELAXED);
#endif
}

template <class Word>
SHOAL_HOST_DEVICE void atomic_min(Word* word, Word value) {
#ifdef __CUDA_ARCH__
  if constexpr (sizeof(Word) == 8) {
    atomicMin(reinterpret_cast<long long*>(word), static_cast<long long>(value));
  } else {
    atomicMin(word, value);
  }
#else
  Word seen = atomic_load(word);
  while (value < seen) {
    const Word before = atomic_exchange_if(word, seen, value);
    seen = before == seen ? value : before;
  }
#endif
}

#ifdef __CUDA_ARCH__
// The threads of a warp that have come here with the same word.
struct Rivals {
  unsigned members;

  __device__ explicit Rivals(const void* word)
      : members(__match_any_sync(__activemask(), reinterpret_cast<unsigned long long>(word))) {}
  __device__ int place() const { return __popc(members & ((1U << threadIdx.x % 32) - 1)); }
};
#endif

// `atomic_add` for a busy counter, to which all add the same amount: a warp adds once.
template <class Word>
SHOAL_HOST_DEVICE Word take_ticket(Word* counter, Word amount = 1) {
#ifdef __CUDA_ARCH__
  const Rivals rivals(counter);
  const Word first = rivals.place() == 0 ? atomic_add(counter, amount * __popc(rivals.members)) : 0;
  return __shfl_sync(rivals.members, first, __ffs(static_cast<int>(rivals.members)) - 1) +
         amount * rivals.place();
#else
  return atomic_add(counter, amount);
#endif
}

// The same if nobody needs the old value. The threads of a warp may have many different words.
template <class Word>
SHOAL_HOST_DEVICE void count_in(Word* counter, Word amount = 1) {
#ifdef __CUDA_ARCH__
  if (const Rivals rivals(counter); rivals.place() == 0) {
    atomic_add(counter, amount * __popc(rivals.members));
  }
#else
  atomic_add(counter, amount);
#endif
}

// The same for amounts that differ, and that sum to less than 2^32 in a warp, which should have few words.
SHOAL_HOST_DEVICE void tally(std::int64_t* counter, std::uint32_t amount) {
#ifdef __CUDA_ARCH__
  const Rivals rivals(counter);
  const unsigned total = __reduce_add_sync(rivals.members, amount);
  amount = rivals.place() == 0 ? total : 0;
#endif
  if (amount != 0) {
    atomic_add(counter, std::int64_t{amount});
  }
}

// The threads of a warp that reach some point together. After a loop that waits on memory a GPU lets them
// drift apart, and each then pays for the rest of the kernel alone. A loop on `any` keeps them in step.
class Company {
 public:
  SHOAL_HOST_DEVICE bool any(bool mine) const {
#ifdef __CUDA_ARCH__
    return __any_sync(members_, mine);
#else
    return mine;
#endif
  }

#ifdef __CUDA_ARCH__
 private:
  unsigned members_ = __activemask();
#endif
};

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
