// Runs a functor over rows or a matrix, a pack at a time. Include from .cu files only.
#pragma once

#include "shoal/framework/launch.h"
#include "shoal/framework/pack.h"

namespace shoal {

// The workers of one row: eight threads on a GPU, and one on a CPU. A pack always falls to the same worker.
struct PackLanes {
#ifdef __CUDA_ARCH__
  static constexpr int kCount = 8;
#else
  static constexpr int kCount = 1;
#endif

  static constexpr int kOnGpu = 8;

  int lane = 0;
  unsigned members = 0;  // Of the warp.

  SHOAL_HOST_DEVICE static PackLanes of_thread(unsigned thread) {
    return {static_cast<int>(thread % kOnGpu), 0xffU << (thread % 32 / kOnGpu * kOnGpu)};
  }

  SHOAL_HOST_DEVICE bool leader() const { return lane == 0; }

  // body(c) for c = 0, 8, 16 ... below `width`.
  template <class Body>
  SHOAL_HOST_DEVICE void each(Index width, const Body& body) const {
    const auto end = static_cast<int>(width);
#ifdef __CUDA_ARCH__
#pragma unroll 1
#endif
    for (int c = Pack::kSize * lane; c < end; c += Pack::kSize * kCount) {
      body(c);
    }
  }

  // Over the first `width` columns of the packs term(c). Every worker gets the total.
  template <class Term>
  SHOAL_HOST_DEVICE float sum(Index width, const Term& term) const {
    Pack sums;
    each(width, [&](Index c) { sums = sums + term(c).first(width - c); });
    return total(sums);
  }

  // Of all workers' packs.
  SHOAL_HOST_DEVICE float total(const Pack& mine) const {
    float all = mine.total();
#ifdef __CUDA_ARCH__
    for (int distance = kCount / 2; distance > 0; distance /= 2) {
      all += __shfl_xor_sync(members, all, distance);
    }
#endif
    return all;
  }

  // Lets every worker see what the others have written.
  SHOAL_HOST_DEVICE void meet() const {
#ifdef __CUDA_ARCH__
    __syncwarp(members);
#endif
  }
};

template <class Functor>
void for_packed_rows(Device& device, Index rows, const Functor& functor) {
  for_rows<PackLanes>(device, rows, functor);
}

namespace detail {

template <class Functor>
struct EachPack {
  Functor functor;

  SHOAL_HOST_DEVICE void operator()(Index r, Index pack) const { functor(r, pack * Pack::kSize); }
};

}  // namespace detail

// functor(row, c) for c = 0, 8, 16 ... below `cols`; calls are independent. On a GPU each has a thread.
template <class Functor>
void for_packs(Device& device, Index rows, Index cols, const Functor& functor) {
  if (device.is_cuda()) {
    for_each(device, rows, ceil_div(cols, Pack::kSize), detail::EachPack<Functor>{functor});
    return;
  }
  parallel_ranges(device, rows, ceil_div(detail::kCpuGrain, larger<Index>(cols, 1)),
                  [functor, cols](Index begin, Index end) {
                    for (Index r = begin; r < end; ++r) {
                      for (Index c = 0; c < cols; c += Pack::kSize) {
                        functor(r, c);
                      }
                    }
                  });
}

}  // namespace shoal
