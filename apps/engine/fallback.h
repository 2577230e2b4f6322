#pragma once

#include <filesystem>
#include <functional>

#include "shoal/engine/context.h"

namespace shoal {

using StepFolders = std::vector<std::filesystem::path>;

// Collective. Calls `attempt` with each of the first rank's `points` in turn, for as long as it throws a
// DamagedCheckpoint; with no points, once with an empty path. It also gets those that have been passed over:
// the first rank all of them, and the others at least the first.
//
// Damage in a shard's rows shows only when they are loaded, and checking them first would read all twice.
void start_from_newest_good(
    Context& context, const StepFolders& points,
    const std::function<void(const std::filesystem::path& start, const StepFolders& damaged)>& attempt);

}  // namespace shoal
