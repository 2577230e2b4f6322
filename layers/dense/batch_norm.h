#pragma once

#include "shoal/framework/graph_loader.h"

namespace shoal {

// "batch_norm": each column to mean 0 and variance 1 over the rows of a micro-batch on all ranks, and then a
// learned scale and shift. Outside training it takes running means and variances.
Value make_batch_norm(LayerSpec& spec);

}  // namespace shoal
