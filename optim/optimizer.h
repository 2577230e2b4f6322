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

// The ranks that a rank's parameters are updated with, on the device's side.
struct UpdatePeers {
  Communicator* along_tensor = nullptr;  // Needed if any parameter is split.
  // If given, each of them keeps the state of a share of the parameters, updates it and sends it round.
  Communicator* sharing_state = nullptr;
};

// How many rows of a share need their squares summed along the tensor axis in each update.
Index count_split_rows(const UpdateRule& rule, const ParameterLayout& layout, Extent share);

// The optimizer of a graph's parameters, with its state.
class DenseOptimizer {
 public:
  DenseOptimizer(Device& device, const UpdateRule& rule, const ParameterStore& parameters,
                 UpdatePeers peers = {});

  const UpdateRule& rule() const { return rule_; }
  // The rows of the rank's piece that it has the state of.
  Extent rows_of(const Parameter& parameter) const { return rows_within(parameter, mine_); }
  // Of those rows. Row-wise Adagrad has its one number in every column of a row.
  Tensor state(std::size_t index, const Parameter& parameter) const;

  void begin_step(const StepFacts* facts);
  // Collective over the peers.
  void update(const ClipFactor& clip) const;

 private:
  void add_row_squares(const ClipFactor& clip) const;
  void pass_updates_round(Communicator& ranks) const;

  Device& device_;
  UpdateRule rule_;
  const ParameterStore& parameters_;
  UpdatePeers peers_;
  std::vector<Extent> shares_;
  Extent mine_;
  Array<StepCoefficients> coefficients_;
  Array<float> storage_;
  std::array<float*, UpdateRule::kMostStates> states_{};
  Array<float> row_squares_;  // Of the rows that are split.
};

}  // namespace shoal
