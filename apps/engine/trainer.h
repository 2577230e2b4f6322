#pragma once

#include <filesystem>

#include "shoal/engine/context.h"
#include "shoal/engine/job.h"

namespace shoal {

struct TrainRequest {
  std::filesystem::path out;
  bool resume = false;
  bool progress_bar = false;
};

// Collective. Runs a job to its end, and returns on the first rank its last `test` line as JSON or, with no
// test data, its last `train` line, or under early stopping the `validation` line of its best step.
std::string train(Context& context, Job& job, const TrainRequest& request);

}  // namespace shoal
