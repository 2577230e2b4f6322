// Element-wise work that follows a product, written once for a kernel that fuses the two and for a pass of
// its own. An epilogue has
//
//   static constexpr int kInputs;        how many matrices it reads
//   static constexpr bool kSumsColumns;  whether what it returns is summed over the rows
//   Tensor inputs[kInputs];              one that is not present reads as zeros
//   Tensor bias;                         optional: a row that is added to the product first
//   Pack operator()(product, input, output) const;
//
// The call handles eight columns of one row. input(i) gives those of inputs[i], and output(matrix, pack)
// stores them. It reads before it stores, so a matrix may be both.
#pragma once

#include "shoal/framework/pack.h"

namespace shoal {

template <class Epilogue>
SHOAL_HOST_DEVICE Pack bias_of(const Epilogue& epilogue, Index c) {
  if constexpr (requires { epilogue.bias; }) {
    return load(epilogue.bias, 0, c);
  } else {
    return {};
  }
}

// The pass of its own, for `for_packs` and `sum_runs`. A product that is not present reads as zeros.
template <class Epilogue>
struct AfterProduct {
  Tensor product;
  Epilogue epilogue;

  SHOAL_HOST_DEVICE Pack operator()(Index r, Index c) const {
    const auto read = [&](const Tensor& matrix) {
      return matrix.present() ? load(matrix, r, c) : Pack();
    };
    return epilogue(
        read(product) + bias_of(epilogue, c), [&](int input) { return read(epilogue.inputs[input]); },
        [&](const Tensor& output, const Pack& pack) { store(output, r, c, pack); });
  }
};

}  // namespace shoal
