#pragma once

#include "shoal/framework/graph_loader.h"

namespace shoal {

// The layer types that a job may name. They need the graph services `Embeddings` and `RetrievalHeads`.
const LayerRegistry& builtin_layers();

}  // namespace shoal
