#include "shoal/framework/gemm.h"

#include <cblas.h>

#include <algorithm>

#include "shoal/framework/error.h"
#include "shoal/framework/narrow_gemm.h"
#include "shoal/framework/pack.h"
#include "shoal/framework/parallel.h"
#include "shoal/framework/reduce.h"
#include "shoal/framework/wide_gemm.h"
#include "shoal/framework/workspace_tensor.h"

namespace shoal {
namespace {

constexpr Index kTile = 256;
constexpr Index kDepthRun = 512;
constexpr Index kMostDepthRuns = 64;

Operand part(const Operand& whole, Index first_row, Index first_col, Index rows, Index cols) {
  if (whole.transposed) {
    return transposed(whole.tensor.block(first_col, first_row, cols, rows));
  }
  return whole.tensor.block(first_row, first_col, rows, cols);
}

// Sets row r of the result to what the product is added to, over columns [begin, end).
void start_row(const Product& product, Index r, Index begin, Index end) {
  for (Index c = begin; c < end; c += Pack::kSize) {
    const Pack addend = product.addend.present() ? load(product.addend, r, c) : Pack();
    store(product.out, r, c, product.bias.present() ? addend + load(product.bias, 0, c) : addend);
  }
}

void finish_row(const Product& product, Index r, Index begin, Index end) {
  for (Index c = begin; product.relu && c < end; c += Pack::kSize) {
    const Pack sums = load(product.out, r, c);
    store(product.out, r, c, where_positive(sums, sums));
  }
}

void multiply_by_tiles(Device& device, Product product) {
  if (product.b.transposed && prefers_narrow_gemm(product.b.cols()) && product.b.rows() < product.a.rows()) {
    const Tensor upright = workspace_tensor(device, product.b.rows(), product.b.cols());
    device.fill(upright.data, 0, upright.bytes());
    transpose_into(product.b.tensor, upright);
    product.b = upright;
  }
  const Index across = ceil_div(product.out.cols, kTile);
  const Index tiles = ceil_div(product.out.rows, kTile) * across;
  parallel_ranges(device, tiles, 1, [product, across](Index tile, Index /*end*/) {
    const Index top = tile / across * kTile;
    const Index left = tile % across * kTile;
    const Index rows = std::min(kTile, product.out.rows - top);
    const Index cols = std::min(kTile, product.out.cols - left);
    const bool adds = product.addend.present() || product.bias.present();
    for (Index r = top; adds && r < top + rows; ++r) {
      start_row(product, r, left, left + cols);
    }
    const Index depth = product.a.cols();
    serial_gemm(part(product.a, top, 0, rows, depth), part(product.b, 0, left, depth, cols),
                {product.out.block(top, left, rows, cols), adds});
    for (Index r = top; r < top + rows; ++r) {
      finish_row(product, r, left, left + cols);
    }
  });
}

// A weight gradient is one small tile with a long inner dimension, so that is what the threads share.
void multiply_by_depth(Device& device, const Product& product) {
  const Index depth = product.a.cols();
  const Index run = std::max(kDepthRun, ceil_div(depth, kMostDepthRuns));
  const Index runs = ceil_div(depth, run);
  const Tensor out = product.out;
  const Tensor partial = workspace_tensor(device, runs * out.rows, out.cols);
  parallel_ranges(device, depth, run, [=](Index begin, Index end) {
    serial_gemm(part(product.a, 0, begin, out.rows, end - begin),
                part(product.b, begin, 0, end - begin, out.cols),
                {partial.slice(begin / run * out.rows, out.rows)});
  });
  parallel_ranges(device, out.rows, 8, [=](Index begin, Index end) {
    for (Index r = begin; r < end; ++r) {
      start_row(product, r, 0, out.cols);
      for (Index p = 0; p < runs; ++p) {
        for (Index c = 0; c < out.cols; ++c) {
          out.set(r, c, out(r, c) + partial(p * out.rows + r, c));
        }
      }
      finish_row(product, r, 0, out.cols);
    }
  });
}

}  // namespace

void make_blas_serial() {
  openblas_set_num_threads(1);
}

void serial_gemm(const Operand& a, const Operand& b, const GradTensor& out) {
  if (!b.transposed && prefers_narrow_gemm(b.cols())) {
    narrow_gemm(a, b.tensor, out);
    return;
  }
  const auto size = [](Index extent) {
    return static_cast<blasint>(extent);
  };
  cblas_sgemm(CblasRowMajor, a.transposed ? CblasTrans : CblasNoTrans,
              b.transposed ? CblasTrans : CblasNoTrans, size(a.rows()), size(b.cols()), size(a.cols()), 1.0F,
              a.tensor.row<float>(0), size(a.tensor.stride), b.tensor.row<float>(0), size(b.tensor.stride),
              out.accumulate ? 1.0F : 0.0F, out.tensor.row<float>(0), size(out.tensor.stride));
}

void gemm(Device& device, const Product& product) {
  const Operand& a = product.a;
  const Operand& b = product.b;
  const Tensor& out = product.out;
  ensure(a.cols() == b.rows() && a.rows() == out.rows && b.cols() == out.cols,
         "cannot multiply {} x {} by {} x {} into {} x {}", a.rows(), a.cols(), b.rows(), b.cols(), out.rows,
         out.cols);
  if (out.rows == 0 || out.cols == 0) {
    return;
  }
  if (a.cols() == 0) {
    const bool adds = product.addend.present();
    ensure((!adds || product.addend.data == out.data) && !product.bias.present(),
           "an empty product can only be stored or added");
    if (!adds) {
      zero_tensor(device, out);
    }
    return;
  }
#if SHOAL_HAS_CUDA
  if (device.is_cuda()) {
    detail::gemm_cuda(device, product);
    return;
  }
#endif
  if (out.rows * out.cols <= kTile * kTile && a.cols() > kDepthRun) {
    multiply_by_depth(device, product);
  } else if (prefers_wide_gemm(product)) {
    wide_gemm(device, product);
  } else {
    multiply_by_tiles(device, product);
  }
}

}  // namespace shoal
