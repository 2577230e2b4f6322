#pragma once

#include "shoal/framework/graph_loader.h"

namespace shoal {

// "embedding": the table's row for each token's id, or the sum or mean of the rows of its bag.
Value make_embedding(LayerSpec& spec);

// The same for any table, which is told of each column that it is to look up.
struct Feature;
using AddFeature = std::function<void(Feature)>;
Value add_embedding(LayerSpec& spec, Index dim, const AddFeature& add_feature);

}  // namespace shoal
