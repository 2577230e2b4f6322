// Moves a model into and out of a checkpoint.
#pragma once

#include "shoal/engine/model.h"
#include "shoal/engine/table_state.h"

namespace shoal {

// Collective. Returns the step's folder.
std::filesystem::path save_model(Context& context, Model& model, const ItemNames& names, RunState state,
                                 const std::filesystem::path& folder);

// Takes what belongs to this rank, whatever the number of ranks that saved it. Does not communicate.
// Returns warnings, which are the same on all ranks.
std::vector<std::string> load_model(const CheckpointReader& checkpoint, Model& model, Reuse reuse);

}  // namespace shoal
