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

// Collective. Runs a job to its end, and returns its last `test` line as JSON.
std::string train(Context& context, Job& job, const TrainRequest& request);

}  // namespace shoal
