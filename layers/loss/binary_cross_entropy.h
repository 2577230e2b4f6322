#pragma once

#include "shoal/framework/graph_loader.h"

namespace shoal {

// "binary_cross_entropy", of logits of width 1 and a label column: the mean over the rows of the global
// batch.
Value make_binary_cross_entropy(LayerSpec& spec);

}  // namespace shoal
