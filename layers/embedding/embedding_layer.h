#pragma once

#include "shoal/framework/graph_loader.h"

namespace shoal {

// "embedding": the table's row for each token's id, or the sum or mean of the rows of its bag.
Value make_embedding(LayerSpec& spec);

}  // namespace shoal
