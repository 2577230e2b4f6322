#pragma once

#include "shoal/framework/batch.h"
#include "shoal/framework/parameters.h"
#include "shoal/optim/clipping.h"
#include "shoal/optim/update_rule.h"

namespace shoal {

// coefficients[i] = those of rules[i]. They are computed on the device, so that a recorded step follows the
// schedule.
void compute_coefficients(Device& device, std::span<const UpdateRule> rules, const StepFacts* facts,
                          StepCoefficients* coefficients);

// The optimizer of a graph's parameters, with its state.
class DenseOptimizer {
 public:
  DenseOptimizer(Device& device, const UpdateRule& rule, const ParameterStore& parameters);

  const UpdateRule& rule() const { return rule_; }
  // In the parameter's shape. Row-wise Adagrad has its one number in every column of a row.
  Tensor state(std::size_t index, const Parameter& parameter) const {
    return parameter.within(states_[index]);
  }

  void begin_step(const StepFacts* facts);
  void update(const ClipFactor& clip) const;

 private:
  Device& device_;
  UpdateRule rule_;
  const ParameterStore& parameters_;
  Array<StepCoefficients> coefficients_;
  Array<float> storage_;
  std::array<float*, UpdateRule::kMostStates> states_{};
};

}  // namespace shoal
