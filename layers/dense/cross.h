#pragma once

#include "shoal/framework/graph_loader.h"

namespace shoal {

// "cross": the network of Wang et al., "DCN V2" (2021). From its inputs side by side, x0, each of its layers
// makes x0 * (x W + b) + x, where W may be a product of two thin matrices.
Value make_cross(LayerSpec& spec);

}  // namespace shoal
