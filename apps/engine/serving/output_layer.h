#pragma once

#include "shoal/engine/serving/description.h"
#include "shoal/framework/layer.h"
#include "shoal/framework/tensor_buffer.h"

namespace shoal {

// Writes one output of a model into the next columns of its results, which have a row for each row or
// candidate, or in retrieval for the last token of each sequence.
class OutputLayer final : public Layer {
 public:
  // Appends its width to `widths`.
  OutputLayer(Setup& setup, ModelOutput::Kind kind, const TensorBuffer& results, std::vector<Index>& widths);

  void forward(const Pass& pass) override;
  void backward(const Pass& /*pass*/) override {}

 private:
  ModelOutput::Kind kind_;
  const TensorBuffer& results_;
  Extent columns_;
  bool takes_last_tokens_;
};

}  // namespace shoal
