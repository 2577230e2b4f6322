#pragma once

#include "shoal/framework/batch.h"
#include "shoal/framework/parameters.h"
#include "shoal/optim/clipping.h"
#include "shoal/optim/update_rule.h"

namespace shoal {

// A rule at work on a device. Its coefficients are computed there, so that a recorded step follows the
// schedule.
class Optimizer {
 public:
  using States = std::array<float*, UpdateRule::kMostStates>;

  Optimizer(Device& device, const UpdateRule& rule)
      : device_(device), rule_(rule), coefficients_(device, 1) {}

  const UpdateRule& rule() const { return rule_; }

  // Before either update.
  void begin_step(const StepFacts* facts);

  // Every element of the store. `states` are laid out like it.
  void update_dense(const ParameterStore& parameters, const States& states, const ClipFactor& clip) const;

  // Only the rows that are named. `weights` and `states` are packed rows of the gradients' width.
  void update_rows(const RowGradients& rows, float* weights, const States& states,
                   const ClipFactor& clip) const;

 private:
  Device& device_;
  UpdateRule rule_;
  Array<StepCoefficients> coefficients_;
};

// The optimizer of a graph's parameters, with its state.
class DenseOptimizer {
 public:
  DenseOptimizer(Device& device, const UpdateRule& rule, const ParameterStore& parameters);

  const UpdateRule& rule() const { return optimizer_.rule(); }
  Tensor state(std::size_t index, const Parameter& parameter) const {
    return parameter.within(states_[index]);
  }

  void begin_step(const StepFacts* facts) { optimizer_.begin_step(facts); }
  void update(const ClipFactor& clip) const { optimizer_.update_dense(parameters_, states_, clip); }

 private:
  Optimizer optimizer_;
  const ParameterStore& parameters_;
  Array<float> storage_;
  Optimizer::States states_{};
};

}  // namespace shoal
