#pragma once

#include "shoal/framework/graph_loader.h"

namespace shoal {

// "in_batch_softmax", of queries, item vectors, the items' id column, and perhaps a column of weights. Each
// query is to pick its own row's item among those of the micro-batch on all ranks. Popular items come up more
// often as negatives, which `log_q` makes up for, as in Yi et al., "Sampling-Bias-Corrected Neural Modeling"
// (2019).
Value make_in_batch_softmax(LayerSpec& spec);

}  // namespace shoal
