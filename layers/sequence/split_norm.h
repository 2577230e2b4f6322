#pragma once

#include "shoal/framework/layer.h"

namespace shoal {

// A layer norm over rows of which each rank along the tensor axis has an equal share. The ranks gather two
// numbers of each row in forward, and two in backward. Unless it is declared and its node is split, it does
// nothing and has no rows.
class SplitNorm {
 public:
  // Kernels read them as `SplitNormRows`.
  struct Rows {
    Tensor whole;  // Each row's mean and inverse deviation, and in backward the two means of its slope.
    Tensor mine;   // What this rank offers.
    Index first_column = 0;

    SHOAL_HOST_DEVICE bool exist() const { return whole.cols > 0; }
  };

  // `width` is that of the whole rows.
  void declare(Setup& setup, Index width);
  Rows rows(const Pass& pass) const;

  // These are collective. The second follows a kernel that has offered each row's slope.
  void measure(const Pass& pass, const Tensor& x, float epsilon) const;
  void share_slopes(const Pass& pass) const;

 private:
  bool is_active(const Pass& pass) const { return width_ > 0 && pass.split().exists(); }
  static Tensor gather(const Pass& pass, const Tensor& mine, Scratch room);

  Index width_ = 0;
  Scratch saved_, forward_offers_, backward_offers_;
};

}  // namespace shoal
