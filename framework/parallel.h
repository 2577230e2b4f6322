// Loops on the CPU's threads, compiled both for the baseline instruction set and for AVX2.
#pragma once

#include "shoal/framework/device.h"

namespace shoal {

using RangeFunction = void (*)(const void* body, Index begin, Index end);

// Cuts [0, count) into ranges of `grain`, which do not depend on the number of threads, and hands them to
// the threads as they fall idle.
void run_ranges(int threads, Index count, Index grain, RangeFunction function, const void* body);

// Which of the device's threads is calling.
int thread_number();

bool cpu_has_avx2();

namespace detail {

// `flatten` inlines the whole body, which is what compiles it for this function's instruction set.
template <class Body>
__attribute__((flatten)) void run_baseline(const void* body, Index begin, Index end) {
  const Body local = *static_cast<const Body*>(body);  // A copy cannot alias what the loop writes.
  local(begin, end);
}

#ifdef __x86_64__
template <class Body>
__attribute__((flatten, target("avx2,fma,bmi2"))) void run_avx2(const void* body, Index begin, Index end) {
  const Body local = *static_cast<const Body*>(body);
  local(begin, end);
}
#endif

}  // namespace detail

// The build of body(begin, end) that suits this CPU.
template <class Body>
RangeFunction vectorised() {
#ifdef __x86_64__
  if (cpu_has_avx2()) {
    return detail::run_avx2<Body>;
  }
#endif
  return detail::run_baseline<Body>;
}

// Calls body(begin, end), which must not throw, on ranges that cover [0, count).
template <class Body>
void parallel_ranges(const Device& device, Index count, Index grain, const Body& body) {
  run_ranges(device.threads(), count, grain, vectorised<Body>(), &body);
}

}  // namespace shoal
