// Runs a functor on either device. Include from .cu files only. A count of zero launches nothing.
#pragma once

#include "shoal/framework/lanes.h"
#include "shoal/framework/parallel.h"
#include "shoal/framework/tensor.h"

#ifdef __CUDACC__
#include "shoal/framework/kernel_cuda.h"
#elif SHOAL_HAS_CUDA
#error "A file that launches kernels must be named .cu"
#endif

namespace shoal {

namespace detail {

constexpr Index kCpuGrain = 8192;  // Elements that a thread takes at a time.
constexpr Index kCpuRowGrain = 64;

#ifdef __CUDACC__
constexpr int kBlockThreads = 256;

inline Grid grid_of(Index threads) {
  return {static_cast<unsigned>(ceil_div(threads, kBlockThreads)), kBlockThreads};
}

__device__ inline Index global_thread() {
  return Index{blockIdx.x} * kBlockThreads + threadIdx.x;
}

template <class Functor>
__global__ void each_index(Index count, Functor functor) {
  await_earlier_kernels();
  if (global_thread() < count) {
    functor(global_thread());
  }
}

template <class Counter, class Functor>
__global__ void each_element(Counter count, Counter cols, Functor functor) {
  await_earlier_kernels();
  const auto index = static_cast<Counter>(global_thread());
  if (index < count) {
    functor(static_cast<Index>(index / cols), static_cast<Index>(index % cols));
  }
}

template <class Workers, class Functor>
__global__ void each_row(Index rows, const __grid_constant__ Functor functor) {
  await_earlier_kernels();
  const Index row = global_thread() / Workers::kOnGpu;
  if (row < rows) {
    functor(row, Workers::of_thread(threadIdx.x));
  }
}
#endif

}  // namespace detail

// functor(i), in any order; calls may meet through atomics.
template <class Functor>
void for_each(Device& device, Index count, const Functor& functor) {
  if (count == 0) {
    return;
  }
#ifdef __CUDACC__
  if (device.is_cuda()) {
    launch_kernel<detail::each_index<Functor>>(device, detail::grid_of(count), count, functor);
    return;
  }
#endif
  parallel_ranges(device, count, detail::kCpuGrain, [functor](Index begin, Index end) {
    for (Index i = begin; i < end; ++i) {
      functor(i);
    }
  });
}

// functor(row, column); calls are independent.
template <class Functor>
void for_each(Device& device, Index rows, Index cols, const Functor& functor) {
  const Index count = rows * cols;
  if (count == 0) {
    return;
  }
#ifdef __CUDACC__
  if (device.is_cuda()) {
    // A 64-bit division costs more than most functors.
    if (count < Index{1} << 31) {
      launch_kernel<detail::each_element<unsigned, Functor>>(device, detail::grid_of(count), count, cols,
                                                             functor);
    } else {
      launch_kernel<detail::each_element<Index, Functor>>(device, detail::grid_of(count), count, cols,
                                                          functor);
    }
    return;
  }
#endif
  parallel_ranges(device, rows, ceil_div(detail::kCpuGrain, cols), [functor, cols](Index begin, Index end) {
    for (Index r = begin; r < end; ++r) {
      Lanes{}.each(cols, [&](Index c) { functor(r, c); });
    }
  });
}

// functor(row, lanes), by all workers of the row together.
template <class Workers = Lanes, class Functor>
void for_rows(Device& device, Index rows, const Functor& functor) {
  if (rows == 0) {
    return;
  }
#ifdef __CUDACC__
  if (device.is_cuda()) {
    launch_kernel<detail::each_row<Workers, Functor>>(device, detail::grid_of(rows * Workers::kOnGpu), rows,
                                                      functor);
    return;
  }
#endif
  parallel_ranges(device, rows, detail::kCpuRowGrain, [functor](Index begin, Index end) {
    for (Index r = begin; r < end; ++r) {
      functor(r, Workers{});
    }
  });
}

}  // namespace shoal
