#pragma once

#include <filesystem>

#include "shoal/engine/context.h"
#include "shoal/engine/job.h"
#include "shoal/engine/run_observer.h"

namespace shoal {

struct TrainRequest {
  std::filesystem::path out;
  bool resume = false;
  bool progress_bar = false;
  bool continues = false;  // A resume that takes new data too.
  bool profile = false;
  // Called after an error. If it says that every rank has met one, they finish the save that is under way.
  std::function<bool()> all_ranks_fail;
  RunObserver* observer = nullptr;  // On all ranks, or on none.
};

// Collective. Runs a job to its end, and returns on the first rank its last `test` line as JSON or, with no
// test data, its last `train` line, or under early stopping the `validation` line of its best step. Returns
// nothing if it has saved and stopped on a signal or an interruption.
std::optional<std::string> train(Context& context, Job& job, const TrainRequest& request);

}  // namespace shoal
