#pragma once

#include "shoal/engine/job.h"

namespace shoal {

struct PlanRequest {
  int ranks = 1;
  bool on_gpus = true;
  bool as_json = false;
};

// What the job would take on so many ranks, worked out on this one. It reads a sample of the training data.
std::string plan(Job& job, const PlanRequest& request);

}  // namespace shoal
