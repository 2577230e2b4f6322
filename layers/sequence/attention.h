// Attention within each sequence of a jagged batch. Memory is linear in the tokens.
#pragma once

#include "shoal/layers/sequence/weighting.h"

namespace shoal {

constexpr Index kMostHeadWidth = 256;

// Heads side by side in the columns of a tensor, `pitch` apart.
struct Heads {
  Tensor tensor;
  Index width = 0;
  Index pitch = 0;

  static Heads packed(const Tensor& tensor, Index heads) {
    return {tensor, tensor.cols / heads, tensor.cols / heads};
  }

  SHOAL_HOST_DEVICE Tensor operator[](Index head) const { return tensor.columns(head * pitch, width); }
};

struct AttentionInputs {
  Jagged jagged;
  Index heads = 0;
  Heads q, k, v;
};

// All three results are overwritten.
struct AttentionGradients {
  Heads d_out, dq, dk, dv;
};

// Rows of padding come out as zeros. Defined for each weighting.
template <class Weighting>
void attend(Device& device, bool tuned, const AttentionInputs& inputs, const Weighting& weighting,
            const Heads& out);

template <class Weighting>
void attend_backward(Device& device, bool tuned, const AttentionInputs& inputs, const Weighting& weighting,
                     const AttentionGradients& gradients);

namespace detail {

// The tuned kernels. Those of a GPU decline what they do not cover.
template <class Weighting>
void attend_cpu(Device& device, const AttentionInputs& inputs, const Weighting& weighting, const Heads& out);

template <class Weighting>
void attend_backward_cpu(Device& device, const AttentionInputs& inputs, const Weighting& weighting,
                         const AttentionGradients& gradients);

template <class Weighting>
bool attend_cuda(Device& device, const AttentionInputs& inputs, const Weighting& weighting, const Heads& out);

template <class Weighting>
bool attend_backward_cuda(Device& device, const AttentionInputs& inputs, const Weighting& weighting,
                          const AttentionGradients& gradients);

bool attend_hopper(Device& device, const AttentionInputs& inputs, const MaskedSilu& weighting,
                   const Heads& out);

bool attend_backward_hopper(Device& device, const AttentionInputs& inputs, const MaskedSilu& weighting,
                            const AttentionGradients& gradients);

}  // namespace detail
}  // namespace shoal
