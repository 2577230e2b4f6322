// Products on one CPU thread whose operands are too narrow to repay the copies that a BLAS makes of them.
#pragma once

#include "shoal/framework/gemm.h"

namespace shoal {

// Whether `narrow_gemm` is the faster choice for a right operand of this many columns on this CPU.
bool prefers_narrow_gemm(Index cols);

void narrow_gemm(const Operand& a, const Tensor& b, const GradTensor& out);

// `to` is on the host, and has the shape of the transpose.
void transpose_into(const Tensor& from, const Tensor& to);

}  // namespace shoal
