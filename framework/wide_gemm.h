// Large products on a CPU with AVX2 or AVX-512. Bias, addend and ReLU are applied to the sums in their
// registers, and an element's terms are added in an order that no thread count or vector width changes.
#pragma once

#include "shoal/framework/gemm.h"

namespace shoal {

bool prefers_wide_gemm(const Product& product);

enum class VectorWidth : std::uint8_t { widest, avx2 };
void wide_gemm(Device& device, const Product& product, VectorWidth width = VectorWidth::widest);

}  // namespace shoal
