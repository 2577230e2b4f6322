#pragma once

#include "shoal/framework/scalar.h"

namespace shoal {

// The softmax of term(0) to term(count - 1).
struct Softmax {
  float most, total;

  // By all workers of a row together.
  template <class Workers, class Term>
  SHOAL_HOST_DEVICE static Softmax of(Workers lanes, Index count, const Term& term) {
    const float most = lanes.highest(count, term);
    return {most, lanes.sum(count, [&](Index i) { return exponential(term(i) - most); })};
  }

  // By one worker, in order.
  template <class Term>
  SHOAL_HOST_DEVICE static Softmax of(Index count, const Term& term) {
    Softmax softmax{-INFINITY, 0};
    for (Index i = 0; i < count; ++i) {
      softmax.most = larger(softmax.most, term(i));
    }
    for (Index i = 0; i < count; ++i) {
      softmax.total += exponential(term(i) - softmax.most);
    }
    return softmax;
  }

  SHOAL_HOST_DEVICE float operator()(float term) const { return exponential(term - most) / total; }
  SHOAL_HOST_DEVICE float log_total() const { return most + logf(total); }
};

}  // namespace shoal
