#pragma once

#include "shoal/comm/communicator.h"
#include "shoal/framework/array.h"
#include "shoal/framework/batch.h"

namespace shoal {

// The losses of the latest steps, kept on the device so that no step waits for the host.
class LossHistory {
 public:
  static constexpr Index kSteps = 32;

  explicit LossHistory(Device& device);

  void record(const double* loss, const StepFacts* facts);

  // Collective, and waits for the device. The losses of the last `count` steps up to `step`, over all ranks.
  std::vector<double> read(Index step, Index count, Communicator& ranks) const;

 private:
  Device& device_;
  Array<double> ring_;
};

}  // namespace shoal
