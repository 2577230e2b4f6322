#pragma once

#include "shoal/io/checkpoint.h"

namespace shoal::checkpoint {

// The step that a run needs beside the checkpoint with this state, if any.
using AlsoNeeded = std::function<std::optional<Index>(const RunState&)>;

// Of the steps up to `newest`, keeps the last `count` that can be opened, the steps that they also need,
// those to which a link in `folder` points, and the bases of all these. Removes the others. Where several
// would all be lost with one base, the full checkpoint before that is kept too.
void keep_last(const std::filesystem::path& folder, Index newest, Index count, const AlsoNeeded& also_needed);

}  // namespace shoal::checkpoint
