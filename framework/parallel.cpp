#include "shoal/framework/parallel.h"

#include <omp.h>

#include <algorithm>

#include "shoal/framework/forking.h"

namespace shoal {

void run_ranges(int threads, Index count, Index grain, RangeFunction function, const void* body) {
  const Index ranges = ceil_div(count, grain);
#pragma omp parallel for schedule(dynamic) num_threads(usable_threads(threads)) if (threads > 1 && ranges > 1)
  for (Index range = 0; range < ranges; ++range) {
    function(body, range * grain, std::min(count, (range + 1) * grain));
  }
}

int thread_number() {
  return omp_get_thread_num();
}

bool cpu_has_avx2() {
#ifdef __x86_64__
  static const bool supported =
      __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi2");
  return supported;
#else
  return false;
#endif
}

}  // namespace shoal
