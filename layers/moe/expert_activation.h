// What stands between an expert's two products, for kernels that fuse it and for a pass of its own.
#pragma once

#include "shoal/framework/pack.h"

namespace shoal {

// hidden = weight · f(first), times `second` if it is gated. The weight is applied here and not to the
// expert's output, which so need not be kept for backward.
struct ExpertActivation {
  enum class Kind : std::uint8_t { swiglu, silu, relu };

  struct Slopes {
    Pack of_first, of_second;
    Pack of_weight;  // To be summed.
  };

  Kind kind;
  Tensor before;     // By place: first, and beside it second. Backward overwrites it with its gradient.
  Tensor hidden;     // By place.
  Tensor d_weights;  // By assignment, as the sum of a row.

  SHOAL_HOST_DEVICE bool is_gated() const { return kind == Kind::swiglu; }

  // What f multiplies by.
  template <class Sigmoid>
  SHOAL_HOST_DEVICE Pack opening(const Pack& first, const Sigmoid& sigmoid_of) const {
    return kind == Kind::relu ? where_positive(first, 1) : sigmoid_of(first);
  }

  // Without a gate, `second` is 1.
  SHOAL_HOST_DEVICE static Pack forward(const Pack& first, const Pack& opening, const Pack& second,
                                        float weight) {
    return first * opening * (weight * second);
  }

  // `d_hidden` is that of a weight of 1. For a ReLU's opening of 0 or 1 this is its slope too.
  SHOAL_HOST_DEVICE static Slopes backward(const Pack& first, const Pack& opening, const Pack& second,
                                           float weight, const Pack& d_hidden) {
    const Pack value = first * opening;
    const Pack slope = opening + value * (1.0F - opening);
    const Pack d_value = d_hidden * second;
    return {weight * slope * d_value, weight * d_hidden * value, d_value * value};
  }
};

}  // namespace shoal
