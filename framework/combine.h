#pragma once

#include <span>

#include "shoal/framework/placement.h"
#include "shoal/framework/tensor.h"

namespace shoal {

// The element-wise reduction of terms of one shape, over a divisor. It takes them in order and in fp32, and
// rounds once. With no terms it is 1 for a product, and else 0. ANY and ALL are of values that are 0 or 1.
void combine(Device& device, std::span<const Tensor> terms, const GradTensor& to,
             ReduceType type = ReduceType::sum, Index divisor = 1);

}  // namespace shoal
