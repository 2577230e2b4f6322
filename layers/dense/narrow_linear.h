// A linear layer with many rows and at most 256 columns on either side, in bf16 on a GPU. Its products are
// bound by latency, and at widths such as 50 cuBLASLt spends several kernels on each.
#pragma once

#include <algorithm>

#include "shoal/framework/gemm.h"

namespace shoal {

inline bool is_narrow(const Tensor& weight) {
  return weight.type == DType::bf16 && weight.rows <= 256 && weight.cols <= 256;
}

// A weight's gradient is summed in so many parts of its rows at most, each with a result of its own.
constexpr Index kMostNarrowParts = 256;
constexpr Index kNarrowPartRows = 256;

constexpr Index narrow_gradient_parts(Index rows) {
  return std::min(ceil_div(rows, kNarrowPartRows), kMostNarrowParts);
}

// `a` is not transposed, and `b` is narrow.
void narrow_product_cuda(Device& device, const Product& product);

// d_weight += x' dy, and d_bias += the column sums of dy, if it is present.
void narrow_gradients_cuda(Device& device, const Tensor& x, const Tensor& dy, const Tensor& d_weight,
                           const Tensor& d_bias);

}  // namespace shoal
