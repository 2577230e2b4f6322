// The tuned form of `sweep_normalized`, which reads each value once. A thread keeps to eight columns, and so
// holds their sums in registers. Included by normalized_sweep.h alone.
#pragma once

#include <algorithm>
#include <bit>

namespace shoal::detail {

template <class Operation>
bool suits_one_sweep(const Operation& operation) {
  const auto suits = [](const Tensor& x) {
    return x.type == DType::bf16 && x.aligned() && x.rows > 0 && x.cols % Pack::kSize == 0 &&
           x.cols <= kBlockThreads * Pack::kSize;
  };
  return std::ranges::all_of(operation.inputs, suits) &&
         std::ranges::all_of(operation.outputs, suits, &GradTensor::tensor);
}

struct SweepShape {
  // Whole waves on an H100. They are the same on any GPU, since the order of the sums follows from them.
  static constexpr Index kMostBlocks = 1584;
  static constexpr Index kMostSummingBlocks = 264;

  int row_threads;
  Index blocks;

  SweepShape(const Tensor& x, bool sums)
      : row_threads(static_cast<int>(std::bit_ceil(static_cast<unsigned>(x.cols / Pack::kSize)))),
        blocks(std::min(ceil_div(x.rows, kBlockThreads / row_threads),
                        sums ? kMostSummingBlocks : kMostBlocks)) {}
};

// Over the threads of each row. All threads of the block call it, with two `exchange`s by turns.
template <int kCount>
__device__ void sum_over_row(float (&values)[kCount], int row_threads, float (*exchange)[4]) {
#pragma unroll
  for (int distance = 1; distance < 32; distance *= 2) {
    if (distance < row_threads) {
#pragma unroll
      for (float& value : values) {
        value += __shfl_xor_sync(~0U, value, distance);
      }
    }
  }
  if (row_threads <= 32) {
    return;
  }
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    if (threadIdx.x % 32 == 0) {
      exchange[threadIdx.x / 32][i] = values[i];
    }
    values[i] = 0;
  }
  __syncthreads();
  const int first = (threadIdx.x & -row_threads) / 32;
#pragma unroll 2
  for (int warp = first; warp < first + row_threads / 32; ++warp) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      values[i] += exchange[warp][i];
    }
  }
}

// The variance comes from the mean square, which is safe in fp32 for values of eight bits.
template <bool kIsBackward, class State>
__device__ RowNorm norm_of_row(const Pack& x, const State& state, bool is_live, float share, int row_threads,
                               float (*exchange)[4]) {
  float sums[kIsBackward ? 4 : 2] = {x.total(), (x * x).total()};
  if constexpr (kIsBackward) {
    sums[2] = state.g.total();
    sums[3] = (state.g * x).total();
  }
#pragma unroll
  for (float& sum : sums) {
    sum = is_live ? share * sum : 0;
  }
  sum_over_row(sums, row_threads, exchange);
  RowNorm norm{{sums[0], rsqrtf(fmaxf(sums[1] - sums[0] * sums[0], 0) + kNormEpsilon)}};
  if constexpr (kIsBackward) {
    norm.mean_g = sums[2];
    norm.mean_gn = (sums[3] - sums[2] * sums[0]) * norm.moments.inverse_deviation;
  }
  return norm;
}

// The host's compiler parses this file too, and its packs hold a vector.
using PackFloats = float[Pack::kSize];

__device__ inline const PackFloats& floats_of(const Pack& pack) {
  return reinterpret_cast<const PackFloats&>(pack.values);
}

__device__ inline Pack widened(const Bf16x8& packet) {
  Pack pack;
  packet.widen(reinterpret_cast<PackFloats&>(pack.values));
  return pack;
}

// Adds up the threads that have the same columns.
__device__ inline void store_block_sum(const Pack& mine, int row_threads, const Tensor& runs) {
  __shared__ __align__(16) float all[kBlockThreads * Pack::kSize];
  __syncthreads();
  store_floats(all + threadIdx.x * Pack::kSize, Pack::kSize, floats_of(mine));
  __syncthreads();
  for (int c = threadIdx.x; c < runs.cols; c += kBlockThreads) {
    float total = 0;
    for (int i = c; i < kBlockThreads * Pack::kSize; i += row_threads * Pack::kSize) {
      total += all[i];
    }
    runs.row<float>(blockIdx.x)[c] = total;
  }
}

template <class Operation>
__global__ void __launch_bounds__(kBlockThreads,
                                  Operation::kSums > 0 ? 2 : (kInputsOf<Operation> > 1 ? 3 : 4))
    sweep_once(const __grid_constant__ Operation operation, int row_threads,
               const __grid_constant__ std::array<Tensor, Operation::kSums> runs) {
  constexpr std::size_t kInputs = kInputsOf<Operation>;
  constexpr std::size_t kOutputs = kOutputsOf<Operation>;
  __shared__ float exchange[2][kBlockThreads / 32][4];
  await_earlier_kernels();
  const int rows = static_cast<int>(operation.inputs[0].rows);
  const int cols = static_cast<int>(operation.inputs[0].cols);
  const int block_rows = kBlockThreads / row_threads;
  const int step = gridDim.x * block_rows;
  const int below_top = threadIdx.x / row_threads;
  // A thread beyond the rows or the columns repeats another's work, and keeps none of it.
  const bool has_columns = threadIdx.x % row_threads * Pack::kSize < cols;
  const int c = has_columns ? threadIdx.x % row_threads * Pack::kSize : 0;
  const AffinePacks affine = operation.norm.at(c);
  const float share = 1.0F / static_cast<float>(cols);

  std::array<Bf16x8, kInputs> ahead;
  const auto fetch = [&](int top) {
#pragma unroll
    for (std::size_t i = 0; i < kInputs; ++i) {
      ahead[i] =
          Bf16x8::load(operation.inputs[i].template row<std::uint16_t>(min(top + below_top, rows - 1)) + c);
    }
  };
  std::array<Pack, Operation::kSums> sums;
  fetch(blockIdx.x * block_rows);
  for (int top = blockIdx.x * block_rows, turn = 0; top < rows; top += step, turn ^= 1) {
    std::array<Pack, kInputs> packs;
#pragma unroll
    for (std::size_t i = 0; i < kInputs; ++i) {
      packs[i] = widened(ahead[i]);
    }
    if (top + step < rows) {
      fetch(top + step);
    }
    const int r = min(top + below_top, rows - 1);
    const bool is_live = has_columns && top + below_top < rows;
    const auto state = operation.begin(packs, affine, r, c);
    const RowNorm norm =
        norm_of_row<(Operation::kSums > 0)>(packs[0], state, is_live, share, row_threads, exchange[turn]);
    if (!is_live) {
      continue;
    }
    const auto results = norm.finish(operation, state, packs, affine);
#pragma unroll
    for (std::size_t i = 0; i < kOutputs; ++i) {
      std::uint16_t* to = operation.outputs[i].tensor.template row<std::uint16_t>(r) + c;
      const Pack result =
          operation.outputs[i].accumulate ? results[i] + widened(Bf16x8::load(to)) : results[i];
      Bf16x8::of(floats_of(result)).store(to);
    }
    if constexpr (Operation::kSums > 0) {
#pragma unroll
      for (std::size_t i = 0; i < Operation::kSums; ++i) {
        sums[i] = sums[i] + results[kOutputs + i];
      }
    }
  }
  if constexpr (Operation::kSums > 0) {
#pragma unroll
    for (std::size_t i = 0; i < Operation::kSums; ++i) {
      store_block_sum(sums[i], row_threads, runs[i]);
    }
  }
}

}  // namespace shoal::detail
