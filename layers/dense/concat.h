#pragma once

#include "shoal/framework/graph_loader.h"

namespace shoal {

// "concat": its inputs side by side. Those that it can are computed in place, so that nothing is copied.
Value make_concat(LayerSpec& spec);

// "slice": some neighbouring columns.
Value make_slice(LayerSpec& spec);

// The inputs of an entry as one matrix of the compute type, which may take a node NAME.inputs.
Value joined_inputs(const LayerSpec& spec);

}  // namespace shoal
