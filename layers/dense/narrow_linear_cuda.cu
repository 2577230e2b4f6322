// Each block asks for all its tiles at once, so that it waits for memory a single time.
#include "shoal/framework/launch.h"
#include "shoal/framework/square_tiles_cuda.h"
#include "shoal/framework/workspace_tensor.h"
#include "shoal/layers/dense/narrow_linear.h"

namespace shoal {
namespace {

using namespace tiles;

constexpr int kMostDepth = 4;  // Tiles.

extern __shared__ uint4 shared_memory[];

// Hands the block's sums to body(pass, row, column, values), eight neighbouring columns at a time.
template <class Body>
__device__ void hand_out_sums(const Sums<kSide>& sums, const Body& body) {
  auto* staged = reinterpret_cast<float(*)[kSide + 8]>(shared_memory);
  static_assert(kRows * sizeof(*staged) <= 2 * sizeof(Square));
  __syncthreads();
#pragma unroll
  for (int block = 0; block < kSide / 8; ++block) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      *reinterpret_cast<float2*>(&staged[own_row(half)][own_column(block, 0)]) =
          make_float2(sums.block[block][2 * half], sums.block[block][2 * half + 1]);
    }
  }
  __syncwarp();
#pragma unroll
  for (int pass = 0; pass < kWarpRows / 4; ++pass) {
    const int r = warp() * kWarpRows + 4 * pass + lane() / 8;
    float values[8];
    load_floats(&staged[r][lane() % 8 * 8], 8, values);
    body(pass, r, lane() % 8 * 8, values);
  }
}

// A block computes 64 x 64 of the result.
template <bool kTransposed>
__global__ void __launch_bounds__(kThreads) multiply(const __grid_constant__ Product job, int depth) {
  await_earlier_kernels();
  auto* left = reinterpret_cast<Square*>(shared_memory);
  Square* right = left + depth;
  const int top = blockIdx.x * kRows;
  const int first_column = blockIdx.y * kSide;
  for (int tile = 0; tile < depth; ++tile) {
    left[tile].start_load(band(job.a.tensor, tile * kSide), top);
    right[tile].start_load(band(job.b.tensor, (kTransposed ? tile : blockIdx.y) * kSide),
                           kTransposed ? first_column : tile * kRows);
  }
  // What is added travels while the tiles do.
  const int c = first_column + lane() % 8 * 8;
  Bf16x8 bias{};
  Bf16x8 addends[kWarpRows / 4] = {};
  if (c < job.out.cols && job.bias.present()) {
    bias = Bf16x8::load(job.bias.row<std::uint16_t>(0) + c);
  }
#pragma unroll
  for (int pass = 0; pass < kWarpRows / 4; ++pass) {
    const int r = top + warp() * kWarpRows + 4 * pass + lane() / 8;
    if (c < job.out.cols && r < job.out.rows && job.addend.present()) {
      addends[pass] = Bf16x8::load(job.addend.row<std::uint16_t>(r) + c);
    }
  }
  finish_loads();

  Sums<kSide> sums;
  for (int tile = 0; tile < depth; ++tile) {
    const Fragments<kSide> rows = left[tile].own_rows();
#pragma unroll
    for (int step = 0; step < kSide / 16; ++step) {
      if constexpr (kTransposed) {
        right[tile].add_dots(rows, 16 * step, sums.block[2 * step], sums.block[2 * step + 1]);
      } else {
        right[tile].add_weighted(rows.step[step], 16 * step, sums);
      }
    }
  }
  hand_out_sums(sums, [&](int pass, int r, int /*column*/, float(&values)[8]) {
    if (top + r < job.out.rows && c < job.out.cols) {
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        values[i] += bias[i] + addends[pass][i];
        values[i] = job.relu && values[i] <= 0 ? 0 : values[i];
      }
      Bf16x8::of(values).store_any(job.out.row<std::uint16_t>(top + r) + c,
                                   static_cast<int>(job.out.cols) - c);
    }
  });
}

// Part p of `partial` is x' dy over one run of rows, and then a row of the column sums of dy.
struct Gradients {
  Tensor x, dy, partial, d_weight, d_bias;
  int parts, rounds;

  __host__ __device__ Index part_rows() const { return x.cols + 1; }
};

__global__ void __launch_bounds__(kThreads) multiply_runs(const __grid_constant__ Gradients job) {
  await_earlier_kernels();
  auto* left = reinterpret_cast<Square*>(shared_memory);
  Square* right = left + kMostDepth;
  const bool sums_columns = blockIdx.y == 0 && job.d_bias.present();
  constexpr std::uint32_t kOnes[4] = {0x3f803f80, 0x3f803f80, 0x3f803f80, 0x3f803f80};
  Sums<kSide> sums;
  Sums<16> column_sums;
  for (int round = 0; round < job.rounds; ++round) {
    __syncthreads();
    for (int tile = 0; tile < kMostDepth; ++tile) {
      const int top = ((blockIdx.x * job.rounds + round) * kMostDepth + tile) * kRows;
      left[tile].start_load(band(job.x, blockIdx.y * kSide), top);
      right[tile].start_load(band(job.dy, blockIdx.z * kSide), top);
    }
    finish_loads();
    for (int tile = 0; tile < kMostDepth; ++tile) {
#pragma unroll
      for (int r = 0; r < kRows; r += 16) {
        std::uint32_t columns[4];
        load_matrices<true>(
            columns, &left[tile].rows[r + lane() % 8 + lane() / 16 * 8][warp() * 16 + lane() / 8 % 2 * 8]);
        right[tile].add_weighted(columns, r, sums);
        if (sums_columns) {
          right[tile].add_weighted_columns(kOnes, r, 16 * warp(), column_sums.block[0], column_sums.block[1]);
        }
      }
    }
  }

  const Tensor part =
      band(job.partial.slice(blockIdx.x * job.part_rows(), job.part_rows()), blockIdx.z * kSide);
  for (int element = 0; sums_columns && lane() < 4 && element < 4; ++element) {
    const int c = 16 * warp() + own_column(element / 2, element);
    const float total = element < 2 ? column_sums.block[0][element == 1] : column_sums.block[1][element == 3];
    if (c < part.cols) {
      part.row<float>(job.x.cols)[c] = total;
    }
  }
  hand_out_sums(sums, [&](int /*pass*/, int r, int c, const float(&values)[8]) {
    if (blockIdx.y * kSide + r < job.x.cols && c < part.cols) {
      store_floats(part.row<float>(blockIdx.y * kSide + r) + c, 8, values);
    }
  });
}

// Eight lanes share the parts of four columns.
__global__ void add_parts(const __grid_constant__ Gradients job) {
  await_earlier_kernels();
  const int quads = static_cast<int>(job.partial.stride / 4);
  const int unit = static_cast<int>(detail::global_thread() / 8);
  const int r = unit / quads;
  const int c = unit % quads * 4;
  const bool live = r < job.x.cols + (job.d_bias.present() ? 1 : 0) && c < job.dy.cols;
  float totals[4] = {};
#pragma unroll 8
  for (int part = lane() % 8; live && part < job.parts; part += 8) {
    const auto values = Packet<float, 4>::load(job.partial.row<float>(part * job.part_rows() + r) + c);
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      totals[i] += values[i];
    }
  }
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    const float total = sum_lanes(totals[i], 1, 8);
    totals[0] = lane() % 8 == i ? total : totals[0];
  }
  if (live && lane() % 8 < 4 && c + lane() % 8 < job.dy.cols) {
    (r < job.x.cols ? job.d_weight.row<float>(r) : job.d_bias.row<float>(0))[c + lane() % 8] += totals[0];
  }
}

Grid tiled(dim3 blocks, int depth) {
  return {blocks, kThreads, 2 * depth * sizeof(Square)};
}

}  // namespace

void narrow_product_cuda(Device& device, const Product& product) {
  if (product.out.rows == 0) {
    return;
  }
  const auto depth = static_cast<int>(ceil_div(product.a.cols(), kSide));
  const dim3 grid(ceil_div(product.out.rows, kRows), ceil_div(product.out.cols, kSide));
  if (product.b.transposed) {
    launch_kernel<multiply<true>>(device, tiled(grid, depth), product, depth);
  } else {
    launch_kernel<multiply<false>>(device, tiled(grid, depth), product, depth);
  }
}

void narrow_gradients_cuda(Device& device, const Tensor& x, const Tensor& dy, const Tensor& d_weight,
                           const Tensor& d_bias) {
  if (x.rows == 0) {
    return;
  }
  static_assert(kNarrowPartRows == kMostDepth * kRows);
  Gradients job{x, dy, {}, d_weight, d_bias};
  job.rounds = static_cast<int>(ceil_div(x.rows, kMostNarrowParts * kNarrowPartRows));
  job.parts = static_cast<int>(ceil_div(x.rows, job.rounds * kNarrowPartRows));
  job.partial = workspace_tensor(device, job.parts * job.part_rows(), dy.cols);
  const dim3 grid(job.parts, ceil_div(x.cols, kSide), ceil_div(dy.cols, kSide));
  launch_kernel<multiply_runs>(device, tiled(grid, kMostDepth), job);
  launch_kernel<add_parts>(device, detail::grid_of(job.part_rows() * job.partial.stride * 2), job);
}

}  // namespace shoal
