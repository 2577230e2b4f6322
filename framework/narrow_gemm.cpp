#include "shoal/framework/narrow_gemm.h"

#include <algorithm>
#include <array>

#include "shoal/framework/parallel.h"
#include "shoal/framework/simd.h"

namespace shoal {
namespace {

constexpr Index kDepthRun = 128;  // So many rows of a panel of `b` stay in the first-level cache.
constexpr Index kRowRun = 48;

struct Block {
  const float* a;
  Index a_row_step, a_depth_step;
  Tensor b;
  GradTensor out;

  // Twelve vectors of the result stay in registers. Rows past the end repeat the last one, and columns past
  // the end hold anything; neither is stored.
  template <Index kRows, Index kVectors>
  void multiply_tile(Index top, Index left) const {
    std::array<const float*, kRows> rows;
    for (Index r = 0; r < kRows; ++r) {
      rows[r] = a + std::min(top + r, out.tensor.rows - 1) * a_row_step;
    }
    Float8 sums[kRows][kVectors] = {};
    const float* b_row = b.row<float>(0) + left;
    for (Index at = 0; at < b.rows * a_depth_step; at += a_depth_step, b_row += b.stride) {
#pragma GCC unroll 6
      for (Index r = 0; r < kRows; ++r) {
#pragma GCC unroll 3
        for (Index v = 0; v < kVectors; ++v) {
          sums[r][v] += rows[r][at] * load8(b_row + 8 * v);
        }
      }
    }
#pragma GCC unroll 6
    for (Index r = 0; r < kRows; ++r) {
#pragma GCC unroll 3
      for (Index v = 0; v < kVectors; ++v) {
        if (top + r < out.tensor.rows) {
          float* to = out.tensor.row<float>(top + r) + left + 8 * v;
          store_first(to, b.cols - left - 8 * v, out.accumulate ? sums[r][v] + load8(to) : sums[r][v]);
        }
      }
    }
  }

  template <Index kRows, Index kVectors>
  void multiply_panel(Index begin, Index end, Index left) const {
    for (Index top = begin; top < end; top += kRows) {
      multiply_tile<kRows, kVectors>(top, left);
    }
  }

  void operator()(Index begin, Index end) const {
    Index vectors = ceil_div(b.cols, 8);
    for (Index left = 0; vectors > 0;) {
      const Index taken = vectors == 1 ? 1 : 2 + vectors % 2;
      if (taken == 3) {
        multiply_panel<4, 3>(begin, end, left);
      } else if (taken == 2) {
        multiply_panel<6, 2>(begin, end, left);
      } else {
        multiply_panel<6, 1>(begin, end, left);
      }
      vectors -= taken;
      left += 8 * taken;
    }
  }
};

void transpose_square(const float* from, Index from_stride, float* to, Index to_stride) {
  std::array<Float4, 4> rows;
  for (Index r = 0; r < 4; ++r) {
    std::memcpy(&rows[r], from + r * from_stride, sizeof(Float4));
  }
  const auto zip_low = [](Float4 a, Float4 b) {
    return __builtin_shufflevector(a, b, 0, 4, 1, 5);
  };
  const auto zip_high = [](Float4 a, Float4 b) {
    return __builtin_shufflevector(a, b, 2, 6, 3, 7);
  };
  for (int round = 0; round < 2; ++round) {
    rows = {zip_low(rows[0], rows[2]), zip_high(rows[0], rows[2]), zip_low(rows[1], rows[3]),
            zip_high(rows[1], rows[3])};
  }
  for (Index r = 0; r < 4; ++r) {
    std::memcpy(to + r * to_stride, &rows[r], sizeof(Float4));
  }
}

}  // namespace

bool prefers_narrow_gemm(Index cols) {
  return cols <= 256 && cpu_has_avx2();
}

void narrow_gemm(const Operand& a, const Tensor& b, const GradTensor& out) {
  const Index row_step = a.transposed ? 1 : a.tensor.stride;
  const Index depth_step = a.transposed ? a.tensor.stride : 1;
  const Index run = ceil_div(b.rows, ceil_div(b.rows, kDepthRun));
  for (Index first = 0; first < b.rows; first += run) {
    const Block block{a.tensor.row<float>(0) + first * depth_step,
                      row_step,
                      depth_step,
                      b.slice(first, std::min(run, b.rows - first)),
                      {out.tensor, out.accumulate || first > 0}};
    for (Index top = 0; top < a.rows(); top += kRowRun) {
      vectorised<Block>()(&block, top, std::min(top + kRowRun, a.rows()));
    }
  }
}

void transpose_into(const Tensor& from, const Tensor& to) {
  const Index rows = from.rows / 4 * 4;
  const Index cols = from.cols / 4 * 4;
  for (Index top = 0; top < rows; top += 4) {
    for (Index left = 0; left < cols; left += 4) {
      transpose_square(from.row<float>(top) + left, from.stride, to.row<float>(left) + top, to.stride);
    }
  }
  for (Index r = 0; r < from.rows; ++r) {
    for (Index c = r < rows ? cols : 0; c < from.cols; ++c) {
      to.set(c, r, from(r, c));
    }
  }
}

}  // namespace shoal
