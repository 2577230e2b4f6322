// Sums the columns of a matrix that a functor computes, in a fixed order. Include from .cu files only.
#pragma once

#include "shoal/framework/launch_packs.h"
#include "shoal/framework/reduce.h"
#include "shoal/framework/workspace_tensor.h"

namespace shoal {

namespace detail {

constexpr Index kRun = 32;  // Rows.

#ifdef __CUDACC__
constexpr int kBandCols = 32 * Pack::kSize;

// A block has one band of columns of one run, and a warp takes a row at a time.
template <class Terms, std::size_t kSums>
__global__ void __launch_bounds__(kBlockThreads, kSums == 1 ? 4 : 3)
    sum_run(Index rows, const std::array<Tensor, kSums> runs, const __grid_constant__ Terms terms) {
  constexpr int kWarps = kBlockThreads / 32;
  static_assert(kBandCols == kBlockThreads);
  __shared__ __align__(16) float of_warps[kSums][kWarps][kBandCols];
  await_earlier_kernels();
  const Index cols = runs[0].cols;
  const Index bands = ceil_div(cols, kBandCols);
  const Index run = quotient(blockIdx.x, bands);
  const Index left = (blockIdx.x - run * bands) * kBandCols;
  const int within = threadIdx.x % 32 * Pack::kSize;
  std::array<Pack, kSums> sums;
#pragma unroll kSums == 1 ? kRun / kWarps : 1
  for (int down = 0; down < kRun; down += kWarps) {
    const Index r = run * kRun + down + threadIdx.x / 32;
    if (r < rows && left + within < cols) {
      const std::array<Pack, kSums> packs = terms(r, left + within);
#pragma unroll
      for (std::size_t i = 0; i < kSums; ++i) {
        sums[i] = sums[i] + packs[i];
      }
    }
  }
#pragma unroll
  for (std::size_t i = 0; i < kSums; ++i) {
    store(Tensor{of_warps[i], kWarps, kBandCols, kBandCols}, threadIdx.x / 32, within, sums[i]);
  }
  __syncthreads();
  if (left + threadIdx.x < cols) {
#pragma unroll
    for (std::size_t i = 0; i < kSums; ++i) {
      float total = 0;
      for (const auto& of_warp : of_warps[i]) {
        total += of_warp[threadIdx.x];
      }
      runs[i].template row<float>(run)[left + threadIdx.x] = total;
    }
  }
}
#endif

template <class Term>
struct SoleTerm {
  Term term;

  SHOAL_HOST_DEVICE std::array<Pack, 1> operator()(Index r, Index c) const { return {term(r, c)}; }
};

}  // namespace detail

inline Index run_count(Index rows) {
  return ceil_div(rows, detail::kRun);
}

// Sets each of the `run_count` rows of runs[i] to the sum of the packs terms(r, c)[i] over a run of rows.
// Terms are asked for once, and so may store what they compute. `add_runs` finishes the sums.
template <class Terms, std::size_t kSums>
void sum_runs(Device& device, Index rows, const Terms& terms, const std::array<Tensor, kSums>& runs) {
#ifdef __CUDACC__
  if (device.is_cuda() && rows > 0) {
    const auto blocks = static_cast<unsigned>(runs[0].rows * ceil_div(runs[0].cols, detail::kBandCols));
    launch_kernel<detail::sum_run<Terms, kSums>>(device, {blocks, detail::kBlockThreads}, rows, runs, terms);
    return;
  }
#endif
  parallel_ranges(device, rows, detail::kRun, [terms, runs](Index begin, Index end) {
    for (Index r = begin; r < end; ++r) {
      for (Index c = 0; c < runs[0].cols; c += Pack::kSize) {
        const std::array<Pack, kSums> packs = terms(r, c);
        for (std::size_t i = 0; i < kSums; ++i) {
          store(GradTensor{runs[i], r > begin}, begin / detail::kRun, c, packs[i]);
        }
      }
    }
  });
}

// For one sum, whose term is a pack.
template <class Term>
void sum_runs(Device& device, Index rows, const Term& term, const Tensor& runs) {
  sum_runs(device, rows, detail::SoleTerm<Term>{term}, std::array{runs});
}

// Both at once. `totals` is a row or a column.
template <class Term>
void add_column_sums(Device& device, Index rows, const Term& term, const Tensor& totals) {
  const Index cols = totals.rows * totals.cols;
  const Tensor runs = workspace_tensor(device, run_count(rows), cols);
  sum_runs(device, rows, term, runs);
  add_runs(device, runs, totals);
}

}  // namespace shoal
