// Sums the columns of a matrix that a functor computes, in a fixed order. Include from .cu files only.
#pragma once

#include "shoal/framework/launch_packs.h"
#include "shoal/framework/reduce.h"

namespace shoal {

namespace detail {

constexpr Index kCpuRun = 32;
constexpr Index kGpuRun = 128;

#ifdef __CUDACC__
// A block has 64 columns of a run.
template <class Term>
__global__ void __launch_bounds__(kBlockThreads)
    sum_run(Index rows, Tensor runs, const __grid_constant__ Term term) {
  constexpr int kAcross = 8;
  constexpr int kWarps = kBlockThreads / 32;
  __shared__ float of_warps[kWarps][kAcross * Pack::kSize];
  await_earlier_kernels();
  const Index blocks_across = ceil_div(runs.cols, kAcross * Pack::kSize);
  const Index run = quotient(blockIdx.x, blocks_across);
  const Index left = (blockIdx.x - run * blocks_across) * kAcross * Pack::kSize;
  const int within = threadIdx.x % kAcross * Pack::kSize;
  Pack sums;
#pragma unroll
  for (int down = 0; down < kGpuRun; down += kBlockThreads / kAcross) {
    const Index r = run * kGpuRun + down + threadIdx.x / kAcross;
    if (r < rows && left + within < runs.cols) {
      sums = sums + term(r, left + within);
    }
  }
#pragma unroll
  for (int i = 0; i < Pack::kSize; ++i) {
    const float total = sum_lanes(sums.values[i], kAcross, 32);
    if (threadIdx.x % 32 < kAcross) {
      of_warps[threadIdx.x / 32][within + i] = total;
    }
  }
  __syncthreads();
  if (threadIdx.x < kAcross * Pack::kSize && left + threadIdx.x < runs.cols) {
    float total = 0;
    for (const auto& of_warp : of_warps) {
      total += of_warp[threadIdx.x];
    }
    runs.row<float>(run)[left + threadIdx.x] = total;
  }
}
#endif

}  // namespace detail

inline Index run_count(const Device& device, Index rows) {
  return ceil_div(rows, device.is_cuda() ? detail::kGpuRun : detail::kCpuRun);
}

// Sets each of the `run_count` rows of `runs` to the sum of the packs term(r, c) over a run of rows. A term
// is asked for once, and so may store what it computes. `add_runs` finishes the sums.
template <class Term>
void sum_runs(Device& device, Index rows, const Term& term, const Tensor& runs) {
#ifdef __CUDACC__
  if (device.is_cuda() && rows > 0) {
    const auto blocks = static_cast<unsigned>(runs.rows * ceil_div(runs.cols, 64));
    launch_kernel<detail::sum_run<Term>>(device, {blocks, detail::kBlockThreads}, rows, runs, term);
    return;
  }
#endif
  parallel_ranges(device, rows, detail::kCpuRun, [term, runs](Index begin, Index end) {
    for (Index r = begin; r < end; ++r) {
      for (Index c = 0; c < runs.cols; c += Pack::kSize) {
        store(GradTensor{runs, r > begin}, begin / detail::kCpuRun, c, term(r, c));
      }
    }
  });
}

// Both at once. `totals` is a row or a column.
template <class Term>
void add_column_sums(Device& device, Index rows, const Term& term, const Tensor& totals) {
  const Index cols = totals.rows * totals.cols;
  Tensor runs{nullptr, run_count(device, rows), cols, padded(cols)};
  runs.data = device.workspace(runs.bytes());
  sum_runs(device, rows, term, runs);
  add_runs(device, runs, totals);
}

}  // namespace shoal
