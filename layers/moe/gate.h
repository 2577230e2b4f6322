// From a token's logits to its experts and their weights, and back. An assignment is one choice of one token,
// and has the number token * top_k + slot.
#pragma once

#include "shoal/framework/batch.h"
#include "shoal/framework/segments.h"
#include "shoal/layers/moe/aux_loss.h"

namespace shoal {

struct GateRule {
  std::int32_t experts = 1;
  std::int32_t top_k = 1;
  bool is_sigmoid = false;
  bool one_per_group = false;  // Of `top_k` groups.
  // Otherwise, a token chooses among its best `kept_groups` of these.
  std::int32_t groups = 1;
  std::int32_t kept_groups = 1;
  bool renormalizes = false;
  float weight_scale = 1;

  SHOAL_HOST_DEVICE bool limits_groups() const { return kept_groups < groups; }
  // Scores are normalised, and slots filled, within each scope of experts.
  SHOAL_HOST_DEVICE std::int32_t scopes() const { return one_per_group ? top_k : 1; }
  SHOAL_HOST_DEVICE std::int32_t scope_size() const { return experts / scopes(); }
  SHOAL_HOST_DEVICE std::int32_t scope_slots() const { return top_k / scopes(); }
};

// What a gate finds, all in fp32. A token of padding has kNone and zeros, but for its logits.
struct Choices {
  Tensor logits, probabilities;
  float* log_totals;      // By token: the logarithm of the sum of e^logit.
  std::int32_t* experts;  // By assignment, as is the next.
  float* weights;
};

// The rows that the experts have made for some assignments.
struct AssignmentRows {
  Tensor rows;
  const std::int32_t* kept;    // kNone for an assignment that has no row.
  const std::int32_t* row_of;  // Optional; else a row has its assignment's number.

  SHOAL_HOST_DEVICE Index find(Index assignment) const {
    if (kept[assignment] == kNone) {
      return kNone;
    }
    return row_of != nullptr ? row_of[assignment] : assignment;
  }
};

// Over all ranks. The counts of assignments to each expert, before any is dropped, follow it in memory.
struct TokenCounts {
  std::int64_t of_micro_batch;
  std::int64_t of_step;

  SHOAL_HOST_DEVICE float inverse_of_step() const {
    return 1 / static_cast<float>(larger<Index>(of_step, 1));
  }
  SHOAL_HOST_DEVICE float share() const { return static_cast<float>(of_micro_batch) * inverse_of_step(); }
  SHOAL_HOST_DEVICE const std::int64_t* by_expert() const { return &of_step + 1; }
};

// The logits are the sum of the bands of `terms`, and `bias` is optional. `merits` is room for a number for
// each expert and group.
void choose_experts(Device& device, const GateRule& rule, const Jagged& jagged, const Tensor& terms,
                    const Tensor& bias, const Tensor& merits, const Choices& choices);

struct GateGradients {
  AssignmentRows of_weights;  // Each is the sum of its row.
  const TokenCounts* counts;
  AuxLoss::Slopes aux_slopes;
  float aux_weight, z_weight;
};

void gate_backward(Device& device, const GateRule& rule, const Jagged& jagged, const Choices& choices,
                   const GateGradients& gradients, const Tensor& d_logits);

}  // namespace shoal
