#include "shoal/framework/blas_buffers.h"

#include <sys/mman.h>

#include <algorithm>
#include <vector>

#include "shoal/framework/error.h"
#include "shoal/framework/host_memory.h"

// OpenBLAS exports its pool, but does not declare it. A buffer that is freed stays mapped.
extern "C" __attribute__((weak)) void* blas_memory_alloc(int position);
extern "C" __attribute__((weak)) void blas_memory_free(void* buffer);

namespace shoal {
namespace {

constexpr std::size_t kBufferBytes = std::size_t{129} << 20U;

bool has_room_for_buffer() {
  void* trial = mmap(nullptr, kBufferBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return trial != MAP_FAILED && munmap(trial, kBufferBytes) == 0;
}

}  // namespace

void reserve_blas_buffers(int threads) {
  if (!address_space_is_limited() || blas_memory_alloc == nullptr || blas_memory_free == nullptr) {
    return;
  }
  std::vector<void*> buffers;
  while (count_of(buffers) < threads && has_room_for_buffer()) {
    buffers.push_back(blas_memory_alloc(0));
  }
  std::ranges::for_each(buffers, blas_memory_free);
  ensure(count_of(buffers) == threads,
         "OpenBLAS needs 128 MiB of address space for each of {} threads, and the memory limit leaves room "
         "for {}; "
         "raise `ulimit -d` and `ulimit -v`, or lower OMP_NUM_THREADS",
         threads, buffers.size());
}

}  // namespace shoal
