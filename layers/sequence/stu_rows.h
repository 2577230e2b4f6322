// The STU's work on single rows: its two norms, the gate and the dropout.
#pragma once

#include "shoal/framework/draws.h"
#include "shoal/framework/tensor_buffer.h"
#include "shoal/layers/sequence/split_norm.h"

namespace shoal {

constexpr float kNormEpsilon = 1e-6F;

// A norm's weight and bias, or their gradients, in fp32. They have one number for each column, or else one
// for each of so many groups of columns, which are then normalised apart.
struct Affine {
  Tensor weight, bias;
  Index groups = 0;
};

// mixed = drop([u | a | u * norm(a)]) with u = silu(gate).
struct Gating {
  Tensor gate;
  Tensor attended;  // a
  Affine norm;
  Dropout dropout;
  TensorSplit split;      // Of the heads.
  SplitNorm::Rows norms;  // If a norm is over those of several ranks.
};

struct ScaledTensor {
  Tensor tensor;
  float factor = 1;
};

class StuRows {
 public:
  StuRows(Device& device, bool tuned) : device_(device), tuned_(tuned), runs_(device) {}

  void normalize(const Tensor& x, const Affine& norm, const Tensor& y);
  // dx gets the gradient through the norm, plus `residual`.
  void normalize_backward(const Tensor& x, const Affine& norm, const Tensor& dy, const ScaledTensor& residual,
                          const GradTensor& dx, const Affine& d_norm);

  void mix(const Gating& gating, const Tensor& mixed);
  // Leaves the gradient of a in the middle third of `d_mixed`, and adds that of the gate up in `d_gate_bias`.
  // With split norms, it calls `share_slopes` half way.
  void mix_backward(const Gating& gating, const Tensor& d_mixed, const Tensor& d_gate, const Affine& d_norm,
                    const Tensor& d_gate_bias, const std::function<void()>& share_slopes);

 private:
  Device& device_;
  bool tuned_;
  TensorBuffer runs_;
};

}  // namespace shoal
