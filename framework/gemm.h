#pragma once

#include "shoal/framework/tensor.h"

namespace shoal {

struct Operand {
  Operand(const Tensor& matrix, bool flip = false) : tensor(matrix), transposed(flip) {}

  Index rows() const { return transposed ? tensor.cols : tensor.rows; }
  Index cols() const { return transposed ? tensor.rows : tensor.cols; }

  Tensor tensor;
  bool transposed;
};

inline Operand transposed(const Tensor& matrix) {
  return {matrix, true};
}

// out = a b + addend + bias, or its ReLU. `a` and `b` share a type; the others share theirs, which is that or
// fp32. fp32 is never rounded to TF32.
struct Product {
  Operand a;
  Operand b;
  Tensor out;
  Tensor addend;  // Optional; may be `out`.
  Tensor bias;    // Optional; one row.
  bool relu = false;
};

void gemm(Device& device, const Product& product);

inline void gemm(Device& device, const Operand& a, const Operand& b, const GradTensor& out) {
  gemm(device, {a, b, out.tensor, out.accumulate ? out.tensor : Tensor{}});
}

// On the calling CPU thread alone, for use inside a parallel loop.
void serial_gemm(const Operand& a, const Operand& b, const GradTensor& out);

// Shoal shares out products itself, so that results do not depend on the number of threads.
void make_blas_serial();

namespace detail {
void gemm_cuda(Device& device, const Product& product);
}  // namespace detail

}  // namespace shoal
