// Grouped products in bf16 on tiles of 64 x 64, for narrow experts and for GPUs other than Hopper.
#include "shoal/framework/kernel_cuda.h"
#include "shoal/framework/square_tiles_cuda.h"
#include "shoal/layers/moe/grouped_products.h"

namespace shoal::detail {
namespace {

using namespace tiles;

// One pair of tiles travels while the other is multiplied.
template <class Load, class Multiply>
__device__ void sweep(int begin, int end, const Load& load, const Multiply& multiply) {
  __shared__ Square left[2];
  __shared__ Square right[2];
  load(begin, left[0], right[0]);
  for (int k = begin, turn = 0; k < end; k += kSide, turn ^= 1) {
    finish_loads();
    if (k + kSide < end) {
      load(k + kSide, left[turn ^ 1], right[turn ^ 1]);
    }
    multiply(left[turn], right[turn]);
  }
}

// visit(row, column, first, second) for this thread's pairs of neighbouring sums.
template <class Visit>
__device__ void each_pair(const Sums<kSide>& sums, const Visit& visit) {
#pragma unroll
  for (int half = 0; half < 2; ++half) {
#pragma unroll
    for (int block = 0; block < kSide / 8; ++block) {
      visit(own_row(half), own_column(block, 0), sums.block[block][2 * half],
            sums.block[block][2 * half + 1]);
    }
  }
}

template <bool kTransposed>
__global__ void __launch_bounds__(kThreads)
    multiply_places(const __grid_constant__ GroupedProduct job, int across) {
  await_earlier_kernels();
  const int top = blockIdx.x / across * kRows;
  const int first_column = blockIdx.x % across * kSide;
  if (top >= job.rows.places()) {
    return;
  }
  const Tensor matrix = job.matrix(job.rows.expert_at(top));
  Sums<kSide> sums;
  const auto load = [&](int k, Square& left, Square& right) {
    left.start_gather(band(job.a, k), [&](int r) { return static_cast<int>(job.source_of(top + r)); });
    right.start_load(band(matrix, kTransposed ? k : first_column), kTransposed ? first_column : k);
  };
  sweep(0, static_cast<int>(job.a.cols), load, [&](const Square& left, const Square& right) {
    const Fragments<kSide> rows = left.own_rows();
#pragma unroll
    for (int step = 0; step < kSide / 16; ++step) {
      if constexpr (kTransposed) {
        right.add_dots(rows, 16 * step, sums.block[2 * step], sums.block[2 * step + 1]);
      } else {
        right.add_weighted(rows.step[step], 16 * step, sums);
      }
    }
  });
  // A pair may reach into the gap after a row.
  each_pair(sums, [&](int r, int c, float first, float second) {
    if (const Index target = job.target_of(top + r); target != kNone && first_column + c < job.out.cols) {
      *reinterpret_cast<std::uint32_t*>(job.out.row<std::uint16_t>(target) + first_column + c) =
          pack_bf16(first, second);
    }
  });
}

__device__ void multiply_run(const GroupedGradient& job, const GroupedGradient::Run& run, int top,
                             int first_column) {
  Sums<kSide> sums;
  const auto load = [&](int place, Square& left, Square& right) {
    const bool flips = job.is_transposed;
    (flips ? right : left).start_gather(band(job.by_token, flips ? first_column : top), [&](int r) {
      return place + r < run.end ? job.rows.tokens[place + r] : kNone;
    });
    (flips ? left : right)
        .start_load(band(job.by_place.slice(0, run.end), flips ? top : first_column), place);
  };
  sweep(run.begin, run.end, load, [&](const Square& left, const Square& right) {
#pragma unroll
    for (int step = 0; step < kRows / 16; ++step) {
      std::uint32_t columns[4];
      load_matrices<true>(
          columns,
          &left.rows[16 * step + lane() % 8 + lane() / 16 * 8][warp() * kWarpRows + lane() / 8 % 2 * 8]);
      right.add_weighted(columns, 16 * step, sums);
    }
  });
  const GradTensor target = job.target_of(run);
  each_pair(sums, [&](int r, int c, float first, float second) {
    if (top + r < target.tensor.rows && first_column + c < target.tensor.cols) {
      auto* pair = reinterpret_cast<float2*>(target.tensor.row<float>(top + r) + first_column + c);
      const float2 before = target.accumulate ? *pair : float2{};
      *pair = {before.x + first, before.y + second};
    }
  });
}

__global__ void __launch_bounds__(kThreads)
    multiply_runs(const __grid_constant__ GroupedGradient job, int down, int across) {
  await_earlier_kernels();
  job.each_run(blockIdx.x / (down * across), [&](const GroupedGradient::Run& run) {
    multiply_run(job, run, blockIdx.x / across % down * kSide, blockIdx.x % across * kSide);
    __syncthreads();
  });
}

}  // namespace

void grouped_product_cuda(Device& device, const GroupedProduct& product) {
  const auto across = static_cast<int>(ceil_div(product.out.cols, kSide));
  const Grid grid{static_cast<unsigned>(product.rows.capacity / kRows * across), kThreads};
  if (product.stack.transposed) {
    launch_kernel<multiply_places<true>>(device, grid, product, across);
  } else {
    launch_kernel<multiply_places<false>>(device, grid, product, across);
  }
}

void grouped_gradient_cuda(Device& device, const GroupedGradient& gradient) {
  const auto down = static_cast<int>(ceil_div(gradient.height(), kSide));
  const auto across = static_cast<int>(ceil_div(gradient.stack.tensor.cols, kSide));
  launch_kernel<multiply_runs>(device, {static_cast<unsigned>(gradient.stretches * down * across), kThreads},
                               gradient, down, across);
}

}  // namespace shoal::detail
