// A projection from the speeds of [cluster]. docs/mesh.md states the model.
#pragma once

#include "shoal/engine/plan/rank_plan.h"

namespace shoal {

// In seconds. A step is their sum.
struct StepTime {
  double tables = 0;
  double layers = 0;     // With their collectives, and the pipeline's idle time.
  double gradients = 0;  // What backward does not hide of their sum.
  double update = 0;

  double total() const { return tables + layers + gradients + update; }
};

// `ranks` are the tables' askers, in order.
StepTime project_step(const Job& job, const ProcessMesh& mesh, const JobSample& sample,
                      const std::deque<RankPlan>& ranks, std::span<const TablePlan> tables, Index states);

}  // namespace shoal
