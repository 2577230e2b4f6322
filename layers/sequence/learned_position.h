#pragma once

#include "shoal/framework/graph_loader.h"

namespace shoal {

// "learned_position": y[i] = drop(sqrt(width) x[i] + table[i]), where i = 0 is a sequence's oldest token.
Value make_learned_position(LayerSpec& spec);

// A layer's `max_length`, which no sequence of the data may exceed.
Index read_max_length(LayerSpec& spec);

}  // namespace shoal
