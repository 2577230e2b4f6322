// `b` is packed once, for all threads, into blocks that fit the second-level cache. A task then takes a band
// of rows through one column of blocks. Each strip of `a` is copied to the first-level cache, and while it is
// multiplied the next strip and the next block are fetched.
#include "shoal/framework/wide_gemm.h"

#include <algorithm>

#include "shoal/framework/extent.h"
#include "shoal/framework/narrow_gemm.h"
#include "shoal/framework/parallel.h"
#include "shoal/framework/simd.h"

namespace shoal {
namespace {

constexpr Index kDepth = 256;
constexpr Index kBlockCols = 256;
constexpr Index kLine = 16;  // Floats in a cache line.

// The result is computed in tiles of kRows by kVectors, which fill the registers.
template <Index kVectorFloats, Index kTileRows, Index kTileVectors>
struct Shape {
  typedef float Vector __attribute__((vector_size(4 * kVectorFloats), aligned(4)));
  static constexpr Index kLanes = kVectorFloats;
  static constexpr Index kRows = kTileRows;
  static constexpr Index kVectors = kTileVectors;
  static constexpr Index kCols = kVectors * kLanes;

  static Vector& at(float* first) { return *reinterpret_cast<Vector*>(first); }
  static const Vector& at(const float* first) { return *reinterpret_cast<const Vector*>(first); }
};

// Blocks follow each other down the depth. A block is panels of a tile's columns, each row after row.
struct PackedOperand {
  float* data;
  Index depth, cols;

  Index block_cols(Index left) const { return std::min(kBlockCols, cols - left); }
  float* block(Index first_k, Index left) const { return data + left * depth + first_k * block_cols(left); }
};

template <class S>
struct PackBlocks {
  Operand b;
  PackedOperand packed;

  void operator()(Index task, Index /*end*/) const {
    const Index down = ceil_div(packed.depth, kDepth);
    const Index first_k = task % down * kDepth;
    const Index depth = std::min(kDepth, packed.depth - first_k);
    const Index left = task / down * kBlockCols;
    float* block = packed.block(first_k, left);
    const Index cols = std::min(kBlockCols, b.cols() - left);
    const Index whole = cols / S::kCols * S::kCols;
    std::fill(block + whole * depth, block + packed.block_cols(left) * depth, 0.0F);
    if (b.transposed) {
      for (Index c = 0; c < cols; c += S::kCols) {
        const Tensor from = b.tensor.block(left + c, first_k, std::min(S::kCols, cols - c), depth);
        transpose_into(from, {block + c * depth, depth, from.rows, S::kCols});
      }
      return;
    }
    for (Index k = 0; k < depth; ++k) {
      const float* from = b.tensor.row<float>(first_k + k) + left;
      for (Index c = 0; c < whole; c += S::kCols) {
        for (Index v = 0; v < S::kCols; v += S::kLanes) {
          __builtin_prefetch(from + 4 * b.tensor.stride + c + v);
          S::at(block + c * depth + k * S::kCols + v) = S::at(from + c + v);
        }
      }
      std::copy(from + whole, from + cols, block + whole * depth + k * S::kCols);
    }
  }
};

// Asks for the lines of a matrix a few at a time, between the arithmetic.
struct Lookahead {
  const float* row = nullptr;
  Index stride = 0;
  Index width = 0;
  Index rows_left = 0;
  Index column = 0;

  void step() {
    if (rows_left > 0) {
      __builtin_prefetch(row + column, 0, 2);
      column += kLine;
      if (column >= width) {
        column = 0;
        row += stride;
        --rows_left;
      }
    }
  }
};

template <class S, bool kTransposed>
struct MultiplyBands {
  // Of a transposed matrix, enough rows to use the cache lines that they are on.
  static constexpr Index kStripRows = kTransposed ? 8 * S::kRows : S::kRows;
  // Within a tile's part of a strip. A line between its rows keeps them from sharing the cache's sets.
  static constexpr Index kRowStep = kTransposed ? 1 : kDepth + kLine;
  static constexpr Index kDepthStep = kTransposed ? 8 : 1;
  static constexpr Index kTileFloats = kTransposed ? (kDepth + 2) * kDepthStep : S::kRows * kRowStep;
  static constexpr Index kStripFloats = kStripRows / S::kRows * kTileFloats;
  using Vector = typename S::Vector;

  Product product;
  PackedOperand b;
  Index band_rows;

  Tensor source_of_strip(Index top, Index end, Index first_k) const {
    const Index rows = std::min(kStripRows, end - top);
    const Index depth = std::min(kDepth, b.depth - first_k);
    return kTransposed ? product.a.tensor.block(first_k, top, depth, rows)
                       : product.a.tensor.block(top, first_k, rows, depth);
  }

  // It reads on into the spare bytes that end every allocation. Rows past the end hold anything, and are not
  // stored.
  static void copy_strip(const Tensor& from, float* strip) {
    for (Index r = 0; r < from.rows; ++r) {
      const float* source = from.row<float>(r);
      if constexpr (kTransposed) {
        for (Index tile = 0; tile * S::kRows < from.cols; ++tile) {
          store8(strip + tile * kTileFloats + r * kDepthStep, load8(source + tile * S::kRows));
        }
      } else {
        for (Index c = 0; c < from.cols; c += 8) {
          store8(strip + r * kRowStep + c, load8(source + c));
        }
      }
    }
  }

  // What a tile's sums are added to, and what happens to them then.
  struct Finish {
    Tensor addend, bias;
    bool relu;

    template <class Number, class Load>
    Number operator()(Number sum, Index r, Index c, const Load& load) const {
      sum = addend.present() ? sum + load(addend.row<float>(r) + c) : sum;
      sum = bias.present() ? sum + load(bias.row<float>(0) + c) : sum;
      return relu ? (sum <= 0 ? Number{} : sum) : sum;
    }
  };

  void store_tile(const Vector (&sums)[S::kRows][S::kVectors], Index top, Index left,
                  const Finish& finish) const {
    const Tensor& out = product.out;
    if (top + S::kRows <= out.rows && left + S::kCols <= out.cols) {
#pragma GCC unroll 24
      for (Index i = 0; i < S::kVectors * S::kRows; ++i) {
        const Index r = top + i / S::kVectors;
        const Index c = left + i % S::kVectors * S::kLanes;
        S::at(out.row<float>(r) + c) = finish(sums[i / S::kVectors][i % S::kVectors], r, c,
                                              [](const float* from) { return S::at(from); });
      }
      return;
    }
    float tile[S::kRows * S::kCols];
#pragma GCC unroll 24
    for (Index i = 0; i < S::kVectors * S::kRows; ++i) {
      S::at(tile + i * S::kLanes) = sums[i / S::kVectors][i % S::kVectors];
    }
    for (Index r = top; r < std::min(top + S::kRows, out.rows); ++r) {
      for (Index c = left; c < std::min(left + S::kCols, out.cols); ++c) {
        out.set(r, c,
                finish(tile[(r - top) * S::kCols + c - left], r, c, [](const float* from) { return *from; }));
      }
    }
  }

  static void add_products(Vector (&sums)[S::kRows][S::kVectors], const float* strip, const float* panel) {
#pragma GCC unroll 24
    for (Index i = 0; i < S::kVectors * S::kRows; ++i) {
      const Index r = i / S::kVectors;
      const Index v = i % S::kVectors;
      sums[r][v] += strip[r * kRowStep] * S::at(panel + v * S::kLanes);
    }
  }

  struct Sweep {
    Index depth;
    Finish finish;
    Lookahead next_block, next_strip;
  };

  void multiply_tile(const float* strip, const float* panel, Index top, Index left, Sweep& sweep) const {
    constexpr Index kUnroll = 8;
    const Tensor& old = sweep.finish.addend.present() ? sweep.finish.addend : product.out;
    Lookahead tile{old.row<float>(top) + left, old.stride, S::kCols, S::kRows};
    Vector sums[S::kRows][S::kVectors] = {};
    Index k = 0;
    for (; k + kUnroll <= sweep.depth; k += kUnroll) {
      tile.step();
      sweep.next_block.step();
      sweep.next_strip.step();
#pragma GCC unroll 2
      for (Index i = 0; i < kUnroll; ++i) {
        add_products(sums, strip + (k + i) * kDepthStep, panel + (k + i) * S::kCols);
      }
    }
    for (; k < sweep.depth; ++k) {
      add_products(sums, strip + k * kDepthStep, panel + k * S::kCols);
    }
    store_tile(sums, top, left, sweep.finish);
  }

  void multiply_block(Extent rows, Index first_k, Index left, float* strip) const {
    const Index depth = std::min(kDepth, b.depth - first_k);
    const bool is_last = first_k + depth == b.depth;
    const Index cols = b.block_cols(left);
    const float* block = b.block(first_k, left);
    Sweep sweep{depth,
                {first_k == 0 ? product.addend : product.out, first_k == 0 ? product.bias : Tensor{},
                 is_last && product.relu},
                {block + depth * cols, 0, kDepth * cols, is_last ? 0 : 1}};
    for (Index top = rows.begin; top < rows.end; top += kStripRows) {
      copy_strip(source_of_strip(top, rows.end, first_k), strip);
      const Index bottom = std::min(top + kStripRows, rows.end);
      const Tensor next = bottom < rows.end
                              ? source_of_strip(bottom, rows.end, first_k)
                              : source_of_strip(rows.begin, rows.end, is_last ? first_k : first_k + depth);
      sweep.next_strip = {next.row<float>(0), next.stride, next.cols + kLine - 1, next.rows};
      for (Index r = top; r < bottom; r += S::kRows) {
        for (Index c = 0; c < cols; c += S::kCols) {
          multiply_tile(strip + (r - top) / S::kRows * kTileFloats, block + c * depth, r, left + c, sweep);
        }
      }
    }
  }

  void operator()(Index task, Index /*end*/) const {
    const Index bands = ceil_div(product.out.rows, band_rows);
    const Index top = task % bands * band_rows;
    alignas(64) float strip[kStripFloats] = {};
    for (Index first_k = 0; first_k < b.depth; first_k += kDepth) {
      multiply_block({top, std::min(top + band_rows, product.out.rows)}, first_k, task / bands * kBlockCols,
                     strip);
    }
  }
};

// Wide tiles need the fewest instructions for each product, which is what holds AVX-512 back.
using Avx512Shape = Shape<16, 6, 4>;
using Avx2Shape = Shape<8, 6, 2>;

#ifdef __x86_64__
template <class Body>
__attribute__((flatten, target("avx512f,avx512vl,fma,bmi2"))) void run_avx512(const void* body, Index begin,
                                                                              Index end) {
  const Body local = *static_cast<const Body*>(body);
  local(begin, end);
}
#endif

template <class S, class Body>
void run_tasks(const Device& device, Index tasks, const Body& body) {
#ifdef __x86_64__
  if constexpr (std::is_same_v<S, Avx512Shape>) {
    run_ranges(device.threads(), tasks, 1, run_avx512<Body>, &body);
  } else {
    run_ranges(device.threads(), tasks, 1, detail::run_avx2<Body>, &body);
  }
#else
  parallel_ranges(device, tasks, 1, body);
#endif
}

bool cpu_has_avx512() {
#ifdef __x86_64__
  return __builtin_cpu_supports("avx512vl");
#else
  return false;
#endif
}

// As tall as gives the threads about the same number of tasks.
template <class S>
Index choose_band_rows(const Tensor& out, int threads) {
  constexpr Index kTallest = 384;
  constexpr Index kShortest = 48;
  const Index across = ceil_div(out.cols, kBlockCols);
  Index bands = ceil_div(out.rows, kTallest);
  while (out.rows / (bands + 1) >= kShortest &&
         round_up(bands * across, threads) * 15 > bands * across * 16) {
    ++bands;
  }
  return round_up(ceil_div(out.rows, bands), S::kRows);
}

template <class S>
void multiply(Device& device, const Product& product) {
  PackedOperand b{nullptr, product.b.rows(), round_up(product.b.cols(), S::kCols)};
  b.data = static_cast<float*>(device.workspace(b.depth * b.cols * Index{sizeof(float)}));
  const Index across = ceil_div(b.cols, kBlockCols);
  run_tasks<S>(device, across * ceil_div(b.depth, kDepth), PackBlocks<S>{product.b, b});
  const Index band_rows = choose_band_rows<S>(product.out, device.threads());
  const Index tasks = across * ceil_div(product.out.rows, band_rows);
  if (product.a.transposed) {
    run_tasks<S>(device, tasks, MultiplyBands<S, true>{product, b, band_rows});
  } else {
    run_tasks<S>(device, tasks, MultiplyBands<S, false>{product, b, band_rows});
  }
}

}  // namespace

bool prefers_wide_gemm(const Product& product) {
  return cpu_has_avx2() && product.out.rows >= 32 && product.out.cols >= 32 &&
         std::max(product.b.rows(), product.b.cols()) > 256;
}

void wide_gemm(Device& device, const Product& product, VectorWidth width) {
  if (width == VectorWidth::widest && cpu_has_avx512()) {
    multiply<Avx512Shape>(device, product);
  } else {
    multiply<Avx2Shape>(device, product);
  }
}

}  // namespace shoal
