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
  // Needed if the layout has shares. Each rank then keeps the state of its share of every gradient bucket,
  // updates that, and passes it round.
  Communicator* along_data = nullptr;
};

// How many rows' squares an update sums along each axis.
struct SummedSquares {
  SummedSquares(const UpdateRule& rule, const ParameterLayout& layout);

  Index along_tensor = 0;
  Index along_data = 0;
};

// The optimizer of the parameters in one of a store's layouts, with its state.
class DenseOptimizer {
 public:
  DenseOptimizer(Device& device, const UpdateRule& rule, const ParameterStore& parameters,
                 const ParameterLayout& layout, UpdatePeers peers = {});

  const UpdateRule& rule() const { return rule_; }
  // The ranges of the store that this rank updates.
  std::vector<Extent> ranges() const;
  // Both wait for the device, and have the shape of the rank's piece, with zeros where other ranks keep the
  // state. Row-wise Adagrad has its one number in every column of a row.
  std::vector<float> read_state(std::size_t index, const Parameter& parameter) const;
  void write_state(std::size_t index, const Parameter& parameter, const std::vector<float>& values);

  void begin_step(const StepFacts* facts);
  // Collective over the peers.
  void update(const ClipFactor& clip) const;

 private:
  // A range of the store, of which this rank keeps the state of a share.
  struct Stripe {
    Extent all;
    Extent mine;
    Index first_state = 0;

    // Of the parameter's span, counted from its start.
    Extent part_of(const Parameter& parameter) const;
  };

  float* state_at(std::size_t index, const Stripe& stripe, Index offset) const;
  void add_row_squares(const ClipFactor& clip) const;
  void pass_updates_round() const;

  Device& device_;
  UpdateRule rule_;
  const ParameterStore& parameters_;
  const ParameterLayout& layout_;
  UpdatePeers peers_;
  std::vector<Stripe> stripes_;
  SummedSquares summed_;
  Array<StepCoefficients> coefficients_;
  Array<float> states_;
  Array<float> row_squares_;  // Of the rows that ranks share; those that are split by columns come first.
};

}  // namespace shoal
