#pragma once

#include "shoal/framework/graph_loader.h"

namespace shoal {

// "concat": its inputs side by side, in their order.
Value make_concat(LayerSpec& spec);

}  // namespace shoal
