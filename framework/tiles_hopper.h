// Warpgroup products on bf16 tiles in shared memory, through CuTe's instructions. Include from *_hopper.cu
// files only, in a build with CUTLASS.
#pragma once

#include <cute/arch/copy_sm75.hpp>
#include <cute/arch/copy_sm90_tma.hpp>
#include <cute/arch/mma_sm90_gmma.hpp>

#include <type_traits>
#include <utility>

#include "shoal/framework/instructions_hopper.h"
#include "shoal/framework/vector_cuda.h"

namespace shoal::hopper {

constexpr int kGroupRows = 64;
constexpr int kDepth = 16;  // Of one instruction.

// Of a warpgroup's rows, this thread has two: `half` is 0 or 1.
__device__ inline int row_in_group(int half) {
  return threadIdx.x % kGroupThreads / 32 * 16 + threadIdx.x % 32 / 4 + 8 * half;
}

// A warpgroup's 64 rows as the left operand of a product.
template <int kCols>
struct RowsInRegisters {
  std::uint32_t pairs[kCols / 4];

  __device__ void settle() {
#pragma unroll
    for (std::uint32_t& pair : pairs) {
      cute::warpgroup_fence_operand(pair);
    }
  }
};

// The same in shared memory: the descriptor of their start, and the bytes from one box to the next.
template <int kBoxBytes>
struct RowsInTile {
  std::uint64_t start;

  __device__ std::uint64_t at_depth(int depth) const {
    return start + (depth / kBoxCols * kBoxBytes + depth % kBoxCols * 2) / 16;
  }
};

// Swizzled boxes of kBoxCols columns, as the copy engine leaves them.
template <int kRows, int kCols>
struct alignas(1024) BoxedTile {
  static constexpr int kBoxBytes = kRows * kBoxCols * 2;

  std::uint16_t boxes[kCols / kBoxCols][kRows][kBoxCols];

  // `map` has three dimensions, and boxes of kRows.
  __device__ void start_load(const CUtensorMap& map, int row, int copy, Barrier& arrived) {
    constexpr auto kHint = static_cast<std::uint64_t>(cute::TMA::CacheHintSm90::EVICT_NORMAL);
#pragma unroll
    for (int box = 0; box < kCols / kBoxCols; ++box) {
      cute::SM90_TMA_LOAD_3D::copy(&map, &arrived.state, kHint, boxes[box], box * kBoxCols, row, copy);
    }
  }

  __device__ RowsInTile<kBoxBytes> rows_from(int top) const { return {describe_operand(boxes[0][top])}; }

  __device__ RowsInRegisters<kCols> read_rows_from(int top) const {
    const int r = top + threadIdx.x % kGroupThreads / 32 * 16 + threadIdx.x % 16;
    RowsInRegisters<kCols> rows;
#pragma unroll
    for (int step = 0; step < kCols / kDepth; ++step) {
      const int packet = (step % 4 * 2 + threadIdx.x % 32 / 16) ^ (r % 8);
      std::uint32_t* to = rows.pairs + 4 * step;
      cute::SM75_U32x4_LDSM_N::copy(reinterpret_cast<const cute::uint128_t&>(boxes[step / 4][r][8 * packet]),
                                    to[0], to[1], to[2], to[3]);
    }
    return rows;
  }
};

// 64 x kCols sums, spread over a warpgroup. Value i is in the row `half_of(i)` of this thread's two, and in
// column `column_of(i)` + 2 (lane % 4). Products are only started here; see `begin_products`.
template <int kCols>
struct TileSums {
  static_assert(kCols == 64 || kCols == 128);
  static constexpr int kCount = kCols / 2;

  float values[kCount];

  __device__ static constexpr int half_of(int i) { return i / 2 % 2; }
  __device__ static constexpr int column_of(int i) { return i / 4 * 8 + i % 2; }

  // Keeps the compiler from moving a use of the sums across the start or the end of their products.
  __device__ void settle() {
#pragma unroll
    for (float& value : values) {
      cute::warpgroup_fence_operand(value);
    }
  }

  // sums = left times the transpose of `right`.
  template <class Left, int kWidth>
  __device__ void set_to_dots(const Left& left, const BoxedTile<kCols, kWidth>& right) {
    const auto rows = right.rows_from(0);
#pragma unroll
    for (int depth = 0; depth < kWidth; depth += kDepth) {
      multiply<Major::K>(left, depth, rows.at_depth(depth), depth > 0, std::make_index_sequence<kCount>());
    }
  }

  // sums += weights times `right`.
  template <int kRows>
  __device__ void add_weighted(const RowsInRegisters<kRows>& weights, const BoxedTile<kRows, kCols>& right) {
    const std::uint64_t start = describe_operand(&right, right.kBoxBytes);
#pragma unroll
    for (int depth = 0; depth < kRows; depth += kDepth) {
      multiply<Major::MN>(weights, depth, start + depth * kBoxCols * 2 / 16, true,
                          std::make_index_sequence<kCount>());
    }
  }

  // Writes scale times the sums into `to` from row `top` on, as far as it reaches. Its rows must be aligned,
  // and have whole packets of eight.
  __device__ void store(float scale, const Tensor& to, int top) const {
    const int lane = threadIdx.x % 4;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int r = top + row_in_group(half);
#pragma unroll
      for (int left = 0; left < kCols; left += 32) {
        Bf16x8 packet;
#pragma unroll
        for (int block = 0; block < 4; ++block) {
          const int i = left / 2 + 4 * block + 2 * half;
          packet.pairs[block] = pack_bf16(scale * values[i], scale * values[i + 1]);
        }
        transpose_among_four(packet.pairs);
        if (r < static_cast<int>(to.rows) && left + 8 * lane < static_cast<int>(to.cols)) {
          packet.store(to.row<std::uint16_t>(r) + left + 8 * lane);
        }
      }
    }
  }

 private:
  using Major = cute::SM90::GMMA::Major;
  using ScaleOut = cute::SM90::GMMA::ScaleOut;

  template <Major kRight, int kLeftCols, std::size_t... kValue>
  __device__ void multiply(const RowsInRegisters<kLeftCols>& left, int depth, std::uint64_t right, bool adds,
                           std::index_sequence<kValue...> /*values*/) {
    using Instruction =
        std::conditional_t<kCols == 64, cute::SM90::GMMA::MMA_64x64x16_F32BF16BF16_RS<Major::K, kRight>,
                           cute::SM90::GMMA::MMA_64x128x16_F32BF16BF16_RS<Major::K, kRight>>;
    const std::uint32_t* pairs = left.pairs + depth / 4;
    Instruction::fma(pairs[0], pairs[1], pairs[2], pairs[3], right, values[kValue]...,
                     adds ? ScaleOut::One : ScaleOut::Zero);
  }

  template <Major kRight, int kBoxBytes, std::size_t... kValue>
  __device__ void multiply(const RowsInTile<kBoxBytes>& left, int depth, std::uint64_t right, bool adds,
                           std::index_sequence<kValue...> /*values*/) {
    using Instruction =
        std::conditional_t<kCols == 64, cute::SM90::GMMA::MMA_64x64x16_F32BF16BF16_SS<Major::K, kRight>,
                           cute::SM90::GMMA::MMA_64x128x16_F32BF16BF16_SS<Major::K, kRight>>;
    Instruction::fma(left.at_depth(depth), right, values[kValue]..., adds ? ScaleOut::One : ScaleOut::Zero);
  }

  // Word w of lane l trades places with word l of lane w, in each four lanes.
  __device__ static void transpose_among_four(std::uint32_t (&words)[4]) {
#pragma unroll
    for (int distance = 1; distance < 4; distance *= 2) {
      const bool is_upper = (threadIdx.x & distance) != 0;
#pragma unroll
      for (int pair = 0; pair < 2; ++pair) {
        std::uint32_t& low = words[distance == 1 ? 2 * pair : pair];
        std::uint32_t& high = words[(distance == 1 ? 2 * pair : pair) + distance];
        const std::uint32_t taken = __shfl_xor_sync(~0U, is_upper ? low : high, distance);
        low = is_upper ? taken : low;
        high = is_upper ? high : taken;
      }
    }
  }
};

// Products run between these two calls and `await_products`. Meanwhile their registers must be left alone.
__device__ inline void begin_products() {
  cute::warpgroup_arrive();
}

__device__ inline void end_products() {
  cute::warpgroup_commit_batch();
}

__device__ inline void await_products() {
  cute::warpgroup_wait<0>();
}

}  // namespace shoal::hopper
