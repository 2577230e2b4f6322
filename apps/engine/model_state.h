#pragma once

#include "shoal/engine/model.h"
#include "shoal/engine/table_state.h"

namespace shoal {

// Collective. Gives each rank its part of a checkpoint, whatever the number of ranks that saved it. With
// `spellings`, which it adds to, the model can go on training. Returns warnings, the same on all ranks.
std::vector<std::string> load_model(const CheckpointLoader& checkpoint, Model& model, Spellings* spellings);

}  // namespace shoal
