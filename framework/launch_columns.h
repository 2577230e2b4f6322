// Sums the columns of a matrix that a functor computes, in a fixed order. Include from .cu files only.
#pragma once

#include "shoal/framework/launch_packs.h"
#include "shoal/framework/reduce.h"

namespace shoal {

namespace detail {

constexpr Index kRun = 32;  // Rows.

#ifdef __CUDACC__
constexpr int kBandCols = 32 * Pack::kSize;

// A block has one band of columns of one run, and a warp takes a row at a time.
template <class Term>
__global__ void __launch_bounds__(kBlockThreads, 4)
    sum_run(Index rows, Tensor runs, const __grid_constant__ Term term) {
  constexpr int kWarps = kBlockThreads / 32;
  static_assert(kBandCols == kBlockThreads);
  __shared__ __align__(16) float of_warps[kWarps][kBandCols];
  await_earlier_kernels();
  const Index bands = ceil_div(runs.cols, kBandCols);
  const Index run = quotient(blockIdx.x, bands);
  const Index left = (blockIdx.x - run * bands) * kBandCols;
  const int within = threadIdx.x % 32 * Pack::kSize;
  Pack sums;
#pragma unroll
  for (int down = 0; down < kRun; down += kWarps) {
    const Index r = run * kRun + down + threadIdx.x / 32;
    if (r < rows && left + within < runs.cols) {
      sums = sums + term(r, left + within);
    }
  }
  store(Tensor{of_warps, kWarps, kBandCols, kBandCols}, threadIdx.x / 32, within, sums);
  __syncthreads();
  if (left + threadIdx.x < runs.cols) {
    float total = 0;
    for (const auto& of_warp : of_warps) {
      total += of_warp[threadIdx.x];
    }
    runs.row<float>(run)[left + threadIdx.x] = total;
  }
}
#endif

}  // namespace detail

inline Index run_count(Index rows) {
  return ceil_div(rows, detail::kRun);
}

// Sets each of the `run_count` rows of `runs` to the sum of the packs term(r, c) over a run of rows. A term
// is asked for once, and so may store what it computes. `add_runs` finishes the sums.
template <class Term>
void sum_runs(Device& device, Index rows, const Term& term, const Tensor& runs) {
#ifdef __CUDACC__
  if (device.is_cuda() && rows > 0) {
    const auto blocks = static_cast<unsigned>(runs.rows * ceil_div(runs.cols, detail::kBandCols));
    launch_kernel<detail::sum_run<Term>>(device, {blocks, detail::kBlockThreads}, rows, runs, term);
    return;
  }
#endif
  parallel_ranges(device, rows, detail::kRun, [term, runs](Index begin, Index end) {
    for (Index r = begin; r < end; ++r) {
      for (Index c = 0; c < runs.cols; c += Pack::kSize) {
        store(GradTensor{runs, r > begin}, begin / detail::kRun, c, term(r, c));
      }
    }
  });
}

// Both at once. `totals` is a row or a column.
template <class Term>
void add_column_sums(Device& device, Index rows, const Term& term, const Tensor& totals) {
  const Index cols = totals.rows * totals.cols;
  Tensor runs{nullptr, run_count(rows), cols, padded(cols)};
  runs.data = device.workspace(runs.bytes());
  sum_runs(device, rows, term, runs);
  add_runs(device, runs, totals);
}

}  // namespace shoal
