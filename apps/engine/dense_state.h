// Moves the dense parameters between their ranks and a checkpoint, which has them whole.
#pragma once

#include "shoal/engine/model.h"
#include "shoal/io/checkpoint_loader.h"

namespace shoal {

// Collective. Only the records of the first rank have values.
std::vector<DenseRecord> gather_dense(Context& context, Model& model);
// Collective. Takes this rank's pieces.
void load_dense(const CheckpointLoader& checkpoint, Model& model);
// Refuses one that is absent, or of another shape.
DenseRecord saved_record(const Parameter& parameter, std::optional<DenseRecord> record);

}  // namespace shoal
