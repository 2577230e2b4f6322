// Finds, reads and scores checkpoints.
#pragma once

#include <filesystem>
#include <map>

#include "shoal/engine/context.h"
#include "shoal/engine/job.h"
#include "shoal/engine/metrics.h"
#include "shoal/framework/error.h"
#include "shoal/io/checkpoint.h"

namespace shoal {

// One of the counters or sums of a run state.
template <class T>
T saved_value(const std::map<std::string, T>& values, const char* name) {
  const auto found = values.find(name);
  require(found != values.end(), "the checkpoint lacks '{}', which a resume needs", name);
  return found->second;
}

// A checkpoint's job, as changed by `--set`. Its mesh gives way, whole, if it does not fit the ranks or the
// user sets a key of another.
Job saved_job(int ranks, const RunState& saved, const std::string& origin,
              std::vector<std::string> assignments);
// Refuses such a job if it has another model. That must have read its keys.
void require_saved_model(const Job& job, const RunState& saved, const std::string& origin);

// Collective. The step folder that `path` means, the same on every rank.
std::filesystem::path resolve_checkpoint(Communicator& ranks, const std::filesystem::path& path);

// Collective. Scores the test split of a checkpoint's or an exported model's job, as changed by `--set`
// assignments. Returns JSON.
std::string evaluate_saved(Communicator& ranks, Device& device, const std::filesystem::path& path,
                           const std::vector<std::string>& assignments);

// Collective. The test metrics of a checkpoint under the job that wrote it, or resumed its run.
Metrics test_checkpoint(Context& context, const std::filesystem::path& step_folder, const Options& job);

}  // namespace shoal
