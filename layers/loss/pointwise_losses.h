#pragma once

#include "shoal/framework/graph_loader.h"

namespace shoal {

// Both take an output of width 1, the column that it predicts, and perhaps a column of weights.

// "binary_cross_entropy", of logits and labels.
Value make_binary_cross_entropy(LayerSpec& spec);
// "squared_error": (output - target)².
Value make_squared_error(LayerSpec& spec);

}  // namespace shoal
