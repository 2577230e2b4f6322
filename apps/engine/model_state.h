// Moves a model into and out of a checkpoint.
#pragma once

#include "shoal/engine/model.h"
#include "shoal/io/checkpoint.h"

namespace shoal {

using ItemNames = std::unordered_map<Id, std::string>;

// Collective. Returns the step's folder.
std::filesystem::path save_model(Context& context, Model& model, const ItemNames& names,
                                 const RunState& state, const std::filesystem::path& folder);

// Takes what belongs to this rank, whatever the number of ranks that saved it. Does not communicate.
void load_model(const CheckpointReader& checkpoint, Model& model);

}  // namespace shoal
