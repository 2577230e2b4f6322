#pragma once

#include "shoal/framework/graph_loader.h"

namespace shoal {

// "mmoe" and "ple": every expert sees every row, and each task has a gate and an output of its own.
Value make_mmoe(LayerSpec& spec);
Value make_ple(LayerSpec& spec);

}  // namespace shoal
