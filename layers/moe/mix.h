#pragma once

#include "shoal/framework/layer.h"

namespace shoal {

// The sum of some experts' outputs, weighted by the softmax of the first input. The second has all experts'
// outputs side by side.
class Mix final : public Layer {
 public:
  // The logits are those of `own` and then of `common`, which lies behind it.
  struct Members {
    Extent own, common;
  };

  Mix(Setup& setup, Index width, Members members);

  void forward(const Pass& pass) override;
  void backward(const Pass& pass) override;

 private:
  Members members_;
  Scratch shares_, slopes_;
};

}  // namespace shoal
