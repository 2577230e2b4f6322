// What can be done with a checkpoint apart from resuming it.
#pragma once

#include <filesystem>

#include "shoal/engine/context.h"

namespace shoal {

// Collective. The step folder that `path` means, the same on every rank.
std::filesystem::path resolve_checkpoint(Communicator& ranks, const std::filesystem::path& path);

// Collective. Scores the test split of the saved job, as changed by `--set` assignments. Returns JSON.
std::string evaluate_checkpoint(Context& context, const std::filesystem::path& step_folder,
                                const std::vector<std::string>& assignments);

}  // namespace shoal
