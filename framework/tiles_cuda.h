// Tensor-core products on bf16 tiles of 64 rows in shared memory, for Ampere and later. A block has four
// warps, and each owns 16 rows of the left operand and of the result.
#pragma once

#include "shoal/framework/shared_address_cuda.h"
#include "shoal/framework/tensor.h"
#include "shoal/framework/vector_cuda.h"

namespace shoal::tiles {

constexpr int kRows = 64;
constexpr int kWarpRows = 16;
constexpr int kThreads = 128;

__device__ inline int lane() {
  return threadIdx.x % 32;
}

__device__ inline int warp() {
  return threadIdx.x / 32;
}

// Of a warp's 16 x 8 block of sums, a thread holds elements 0 and 1 in `own_row(0)`, 2 and 3 in `own_row(1)`.
__device__ inline int own_row(int half) {
  return warp() * kWarpRows + lane() / 4 + 8 * half;
}

__device__ inline int own_column(int block, int element) {
  return 8 * block + 2 * (lane() % 4) + element % 2;
}

template <int kColumns>
struct Sums {
  float block[kColumns / 8][4] = {};
};

// A warp's 16 rows as the left operand of a product.
template <int kColumns>
struct Fragments {
  std::uint32_t step[kColumns / 16][4];

  __device__ static Fragments of(const Sums<kColumns>& sums) {
    Fragments result;
#pragma unroll
    for (int block = 0; block < kColumns / 8; ++block) {
      result.step[block / 2][block % 2 * 2] = pack_bf16(sums.block[block][0], sums.block[block][1]);
      result.step[block / 2][block % 2 * 2 + 1] = pack_bf16(sums.block[block][2], sums.block[block][3]);
    }
    return result;
  }
};

template <bool kTransposed>
__device__ void load_matrices(std::uint32_t (&to)[4], const std::uint16_t* row) {
  if constexpr (kTransposed) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                 : "r"(shared_address(row))
                 : "memory");
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                 : "r"(shared_address(row))
                 : "memory");
  }
}

__device__ inline void multiply_add(float (&sums)[4], const std::uint32_t (&a)[4], std::uint32_t b0,
                                    std::uint32_t b1) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
      "{%0, %1, %2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

// Waits for every `Tile::start_load` of the block.
__device__ inline void finish_loads() {
  asm volatile("cp.async.wait_all;" ::: "memory");
  __syncthreads();
}

template <int kWidth>
struct alignas(16) Tile {
  std::uint16_t rows[kRows][kWidth + 8];  // The gap spreads a column over the banks.

  // Takes up to 64 rows of `from`, starting at `first`; all else becomes zero.
  __device__ void start_load(const Tensor& from, int first) {
    const int live_rows = static_cast<int>(from.rows) - first;
    const int cols = static_cast<int>(from.cols);
    if (reinterpret_cast<std::uintptr_t>(from.data) % 16 != 0 || from.stride % 8 != 0) {
#pragma unroll 4
      for (int i = threadIdx.x; i < kRows * kWidth; i += kThreads) {
        const int r = i / kWidth;
        const int c = i % kWidth;
        rows[r][c] = r < live_rows && c < cols ? from.row<std::uint16_t>(first + r)[c] : 0;
      }
      return;
    }
    constexpr int kPackets = kWidth / 8;
    const int c = threadIdx.x % kPackets * 8;
    const int row_bytes = 2 * max(0, min(8, cols - c));
    constexpr int kRowsAtOnce = kThreads / kPackets;
    const int top = threadIdx.x / kPackets;
    const std::uint16_t* source = from.row<std::uint16_t>(first + top) + c;
#pragma unroll
    for (int pass = 0; pass < kRows / kRowsAtOnce; ++pass, source += kRowsAtOnce * from.stride) {
      const int r = top + pass * kRowsAtOnce;
      copy_packet(&rows[r][c], source, r < live_rows ? row_bytes : 0);
    }
  }

  // Row r takes row source_of(r) of an aligned matrix, or zeros if that is negative.
  template <class Sources>
  __device__ void start_gather(const Tensor& from, const Sources& source_of) {
    constexpr int kPackets = kWidth / 8;
    const int c = threadIdx.x % kPackets * 8;
    const int row_bytes = 2 * max(0, min(8, static_cast<int>(from.cols) - c));
#pragma unroll
    for (int top = 0; top < kRows; top += kThreads / kPackets) {
      const int r = top + threadIdx.x / kPackets;
      const int source = source_of(r);
      copy_packet(&rows[r][c], from.row<std::uint16_t>(max(source, 0)) + c, source < 0 ? 0 : row_bytes);
    }
  }

  __device__ Fragments<kWidth> own_rows() const {
    Fragments<kWidth> result;
#pragma unroll
    for (int step = 0; step < kWidth / 16; ++step) {
      load_matrices<false>(result.step[step],
                           &rows[warp() * kWarpRows + lane() % 16][16 * step + lane() / 16 * 8]);
    }
    return result;
  }

  // (low | high) += left times the transpose of 16 rows of this tile.
  __device__ void add_dots(const Fragments<kWidth>& left, int first_row, float (&low)[4],
                           float (&high)[4]) const {
#pragma unroll
    for (int step = 0; step < kWidth / 16; ++step) {
      std::uint32_t right[4];
      load_matrices<false>(right,
                           &rows[first_row + lane() % 8 + lane() / 16 * 8][16 * step + lane() / 8 % 2 * 8]);
      multiply_add(low, left.step[step], right[0], right[1]);
      multiply_add(high, left.step[step], right[2], right[3]);
    }
  }

  __device__ Sums<16> dots_with(const Fragments<kWidth>& left, int first_row) const {
    Sums<16> sums;
    add_dots(left, first_row, sums.block[0], sums.block[1]);
    return sums;
  }

  // (low | high) += weights times 16 x 16 of this tile.
  __device__ void add_weighted_columns(const std::uint32_t (&weights)[4], int first_row, int first_column,
                                       float (&low)[4], float (&high)[4]) const {
    std::uint32_t right[4];
    load_matrices<true>(right, &rows[first_row + lane() % 16][first_column + lane() / 16 * 8]);
    multiply_add(low, weights, right[0], right[1]);
    multiply_add(high, weights, right[2], right[3]);
  }

  // sums += weights times 16 rows of this tile.
  __device__ void add_weighted(const std::uint32_t (&weights)[4], int first_row, Sums<kWidth>& sums) const {
#pragma unroll
    for (int step = 0; step < kWidth / 16; ++step) {
      add_weighted_columns(weights, first_row, 16 * step, sums.block[2 * step], sums.block[2 * step + 1]);
    }
  }

  __device__ void add_weighted(const Sums<16>& weights, int first_row, Sums<kWidth>& sums) const {
    add_weighted(Fragments<16>::of(weights).step[0], first_row, sums);
  }
};

// Writes the block's 64 rows of sums into `to`, starting at row `first`, as far as it reaches.
template <int kWidth>
__device__ void store(const Sums<kWidth>& sums, const Tensor& to, int first) {
  const bool in_pairs = reinterpret_cast<std::uintptr_t>(to.data) % 4 == 0 && to.stride % 2 == 0;
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    if (first + own_row(half) >= to.rows) {
      continue;
    }
    std::uint16_t* row = to.row<std::uint16_t>(first + own_row(half));
#pragma unroll
    for (int block = 0; block < kWidth / 8; ++block) {
      const int c = own_column(block, 0);
      const std::uint32_t pair = pack_bf16(sums.block[block][2 * half], sums.block[block][2 * half + 1]);
      if (in_pairs && c + 1 < to.cols) {
        *reinterpret_cast<std::uint32_t*>(row + c) = pair;
      } else if (c < to.cols) {
        row[c] = static_cast<std::uint16_t>(pair);
        if (c + 1 < to.cols) {
          row[c + 1] = static_cast<std::uint16_t>(pair >> 16U);
        }
      }
    }
  }
}

}  // namespace shoal::tiles
