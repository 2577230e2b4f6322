#pragma once

#include "shoal/comm/communicator.h"
#include "shoal/framework/options.h"
#include "shoal/framework/tensor_buffer.h"
#include "shoal/layers/loss/row_heads.h"

namespace shoal {

// What the losses over rows share: each is the sum of weight × a row's loss, over the rows of the global
// batch or over those of them whose weight is not 0, times the task's own weight.
class RowLoss {
 public:
  // For kernels.
  struct Scales {
    Jagged jagged;
    const StepFacts* facts;
    const float* weights;
    const std::int64_t* labelled;  // Optional: how many rows of the global batch have a weight.
    float task_weight;
    float* losses;  // Fill it for every token, with these scales applied.

    SHOAL_HOST_DEVICE float operator()(Index token) const {
      const float weight = weights != nullptr ? weights[token] : 1;
      const float share =
          labelled != nullptr ? 1 / static_cast<float>(larger<Index>(*labelled, 1)) : facts->inverse_tokens;
      return jagged.is_padding(token) ? 0 : weight * task_weight * share;
    }
  };

  // The layer has this many inputs, and may have a column of weights after them. Reads the keys `weight`
  // and `mean_over`.
  RowLoss(Setup& setup, int inputs, Options& options);

  // Makes the loss known to evaluation.
  void add_head(Setup& setup, RowHead::Kind kind, std::function<Tensor()> outputs,
                int target_field = -1) const;

  Scales begin_backward(const Pass& pass);
  void add_to_total(const Pass& pass) const;

 private:
  void count_labelled(const Pass& pass);

  int weight_field_ = -1;
  float task_weight_;
  Communicator* ranks_ = nullptr;  // These two are empty for a mean over all rows.
  Array<std::int64_t> labelled_;
  TensorBuffer losses_;
};

}  // namespace shoal
