#pragma once

#include <deque>

#include "shoal/bench/sequence_rig.h"
#include "shoal/layers/sequence/attention.h"

namespace shoal::testing {

// Tensors that are columns of wider ones, which hold NaN. `offset` columns lie before each.
class StridedTensors {
 public:
  StridedTensors(Device& device, DType type, Index offset) : device_(device), type_(type), offset_(offset) {}

  Tensor make(Index rows, Index cols, const std::vector<float>& values = {}) {
    const Tensor whole = buffers_.emplace_back(device_).resize(rows, offset_ + cols + 8, type_);
    device_.fill(whole.data, 0xff, whole.bytes());
    const Tensor tensor = rows > 0 ? whole.columns(offset_, cols) : Tensor{nullptr, 0, cols, cols, type_};
    if (!values.empty()) {
      write_tensor(device_, tensor, values);
    }
    return tensor;
  }

 private:
  Device& device_;
  DType type_;
  Index offset_;
  std::deque<TensorBuffer> buffers_;
};

struct AttentionTrial {
  Index heads = 1;
  Index key_width = 1;
  Index value_width = 1;
  MaskedSilu weighting;
  std::vector<float> q, k, v, d_out;

  // The output, and the gradients of q, k and v.
  std::array<std::vector<float>, 4> run(Device& device, const Jagged& jagged, bool tuned,
                                        DType type = DType::f32, Index offset = 0) const {
    StridedTensors tensors(device, type, offset);
    const auto make = [&](Index width, const std::vector<float>& values = {}) {
      return Heads::packed(tensors.make(jagged.tokens, heads * width, values), heads);
    };
    const AttentionInputs inputs{jagged, heads, make(key_width, q), make(key_width, k), make(value_width, v)};
    const Heads out = make(value_width);
    const AttentionGradients gradients{make(value_width, d_out), make(key_width), make(key_width),
                                       make(value_width)};
    attend(device, tuned, inputs, weighting, out);
    attend_backward(device, tuned, inputs, weighting, gradients);
    return {read_tensor(device, out.tensor), read_tensor(device, gradients.dq.tensor),
            read_tensor(device, gradients.dk.tensor), read_tensor(device, gradients.dv.tensor)};
  }
};

}  // namespace shoal::testing
