#pragma once

#include "shoal/framework/graph_loader.h"

namespace shoal {

// These take their inputs side by side, and cut them into vectors of width `dim`.

// "dot_interaction": the dot product of each pair, in the order (1, 0), (2, 0), (2, 1), (3, 0) ...
Value make_dot_interaction(LayerSpec& spec);
// "fm": the sum of those, in linear time: the pairwise term of a factorisation machine.
Value make_fm(LayerSpec& spec);
// "sum": the sum of all elements, which is its linear term.
Value make_sum(LayerSpec& spec);

}  // namespace shoal
