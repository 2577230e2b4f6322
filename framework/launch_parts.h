// `for_each` and `for_rows` over Parts. Include from .cu files only.
#pragma once

#include "shoal/framework/launch.h"
#include "shoal/framework/parts.h"

namespace shoal {

#ifdef __CUDACC__
namespace detail {

constexpr int kArgumentBytes = CUDART_VERSION >= 12010 ? 8000 : 4000;

// The functors travel as the kernel's argument, so a recording holds them and nothing is uploaded.
template <class Functor>
struct Bundle {
  using Part = typename Parts<Functor>::Part;
  static constexpr int kMost = smaller<int>(32, kArgumentBytes / (sizeof(Part) + sizeof(unsigned)));

  unsigned end_block[kMost];
  Part parts[kMost];
};

// A functor may ask for so few registers that this many threads fit a multiprocessor.
template <class Functor>
constexpr int resident_blocks() {
  if constexpr (requires { Functor::kResidentThreads; }) {
    return Functor::kResidentThreads / kBlockThreads;
  } else {
    return 1024 / kBlockThreads;
  }
}

// A block belongs to one part.
template <int kThreadsPerCall, class Functor>
__global__ void __launch_bounds__(kBlockThreads, resident_blocks<Functor>())
    each_of_parts(const __grid_constant__ Bundle<Functor> bundle) {
  int part = 0;
  unsigned first_block = 0;
  while (blockIdx.x >= bundle.end_block[part]) {
    first_block = bundle.end_block[part++];
  }
  await_earlier_kernels();
  const Index call = (Index{blockIdx.x - first_block} * kBlockThreads + threadIdx.x) / kThreadsPerCall;
  if (call >= bundle.parts[part].count) {
    return;
  }
  if constexpr (kThreadsPerCall == 1) {
    bundle.parts[part].functor(call);
  } else {
    bundle.parts[part].functor(call, Lanes::of_thread(threadIdx.x));
  }
}

}  // namespace detail

// For kernels that only a GPU has: a call is a thread, or a warp.
template <int kThreadsPerCall, class Functor>
void launch_parts(Device& device, const Parts<Functor>& parts) {
  using Bundle = detail::Bundle<Functor>;
  constexpr unsigned kThreads = detail::kBlockThreads;
  for (Index first = 0; first < count_of(parts.all()); first += Bundle::kMost) {
    Bundle bundle{};
    unsigned blocks = 0;
    for (int i = 0; i < Bundle::kMost && first + i < count_of(parts.all()); ++i) {
      bundle.parts[i] = parts.all()[first + i];
      blocks += static_cast<unsigned>(ceil_div(bundle.parts[i].count * kThreadsPerCall, kThreads));
      bundle.end_block[i] = blocks;
    }
    launch_kernel<detail::each_of_parts<kThreadsPerCall, Functor>>(device, {blocks, kThreads}, bundle);
  }
}
#endif

// functor(i) for each part, in any order; calls may meet through atomics. A warp stays within one part.
template <class Functor>
void for_each(Device& device, const Parts<Functor>& parts, Index cpu_grain = detail::kCpuGrain) {
#ifdef __CUDACC__
  if (device.is_cuda()) {
    launch_parts<1>(device, parts);
    return;
  }
#endif
  parallel_ranges(device, parts, cpu_grain, [](const Functor& functor, Index begin, Index end) {
    for (Index i = begin; i < end; ++i) {
      if constexpr (requires { functor.foresee(i); }) {
        functor.foresee(i);  // Prefetches for later calls, which a GPU's many threads do without.
      }
      functor(i);
    }
  });
}

// functor(row, lanes) for each part, by all workers of the row together.
template <class Functor>
void for_rows(Device& device, const Parts<Functor>& parts, Index cpu_grain = detail::kCpuRowGrain) {
#ifdef __CUDACC__
  if (device.is_cuda()) {
    launch_parts<Lanes::kOnGpu>(device, parts);
    return;
  }
#endif
  parallel_ranges(device, parts, cpu_grain, [](const Functor& functor, Index begin, Index end) {
    for (Index r = begin; r < end; ++r) {
      functor(r, Lanes{});
    }
  });
}

}  // namespace shoal
