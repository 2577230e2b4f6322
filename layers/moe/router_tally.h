#pragma once

#include "shoal/layers/moe/router_rule.h"

namespace shoal {

// What one router has seen in this step, and in the steps since it was last asked. It stays on the device.
class RouterTally {
 public:
  // The places of the figures. Losses are this rank's terms, without their weights; counts are of all ranks.
  enum Figure : std::uint8_t { kAuxLoss, kZLoss, kDropped, kFirstExpert };

  RouterTally(Device& device, std::string name, const RouterRule& rule);

  const std::string& name() const { return name_; }
  Index size() const { return kFirstExpert + rule_.gate.experts; }
  bool is_here() const { return sums_.size() > 0; }

  // For a layer that this rank runs.
  void start();
  // Once for each micro-batch of a step. `bias` is optional.
  void add(bool is_first, const TokenCounts* counts, const AuxLoss::Results* aux, const Tensor& log_totals,
           const Tensor& bias);
  void add_losses(double* loss) const;
  // Moves the bias against the step's load.
  void end_step() const;
  // Waits for the device. Zeros if the layer is another stage's.
  std::vector<double> take();

 private:
  double* of_step() const { return sums_.data(); }
  double* of_steps() const { return sums_.data() + size(); }
  double* squares() const { return sums_.data() + 2 * size(); }

  Device& device_;
  std::string name_;
  RouterRule rule_;
  Tensor bias_;
  Array<double> sums_;  // Counts are exact in them.
};

}  // namespace shoal
