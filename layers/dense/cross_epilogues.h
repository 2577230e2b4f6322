// The element-wise arithmetic of a cross network, as epilogues of its products. With m = x W, a layer makes
// y = x0 * (m + b) + x.
#pragma once

#include "shoal/framework/epilogue.h"
#include "shoal/framework/tensor_buffer.h"

namespace shoal {

// After the product m.
struct CrossForward {
  enum Input : std::uint8_t { kFirst, kX };
  static constexpr int kInputs = 2;
  static constexpr bool kSumsColumns = false;

  Tensor inputs[kInputs];
  Tensor bias, mixed, y;

  template <class Read, class Write>
  SHOAL_HOST_DEVICE Pack operator()(const Pack& biased, const Read& input, const Write& output) const {
    const Pack result = biased * input(kFirst) + input(kX);
    output(mixed, biased);
    output(y, result);
    return {};
  }
};

// After the product by which the layer above adds to the gradient of y. Returns the bias's term.
struct CrossBackward {
  enum Input : std::uint8_t { kAbove, kFirst, kMixed, kFirstSoFar };
  static constexpr int kInputs = 4;
  static constexpr bool kSumsColumns = true;

  Tensor inputs[kInputs];
  Tensor dy;  // Optional.
  Tensor d_mixed, d_first;
  float direct;  // 1 where x is x0 itself.

  template <class Read, class Write>
  SHOAL_HOST_DEVICE Pack operator()(const Pack& product, const Read& input, const Write& output) const {
    const Pack gradient = product + input(kAbove);
    const Pack of_first = gradient * (input(kMixed) + direct) + input(kFirstSoFar);
    const Pack of_mixed = gradient * input(kFirst);
    if (dy.present()) {
      output(dy, gradient);
    }
    output(d_first, of_first);
    output(d_mixed, of_mixed);
    return of_mixed;
  }
};

struct AddProduct {
  static constexpr int kInputs = 1;
  static constexpr bool kSumsColumns = false;

  Tensor inputs[kInputs];

  template <class Read, class Write>
  SHOAL_HOST_DEVICE Pack operator()(const Pack& product, const Read& input, const Write& output) const {
    output(inputs[0], product + input(0));
    return {};
  }
};

// On a Hopper GPU, in bf16: the first after a b, and the others after a b'.
void fuse_on_hopper(Device& device, const Tensor& a, const Tensor& b, const CrossForward& epilogue);
void fuse_on_hopper(Device& device, const Tensor& a, const Tensor& b, const CrossBackward& epilogue,
                    TensorBuffer& runs);
void fuse_on_hopper(Device& device, const Tensor& a, const Tensor& b, const AddProduct& epilogue);

}  // namespace shoal
