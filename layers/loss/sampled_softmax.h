#pragma once

#include "shoal/framework/graph_loader.h"

namespace shoal {

// "sampled_softmax", of queries and target ids: the mean over all tokens of the global batch of the
// cross-entropy between a token's target and its own negatives, with logits query . unit(row) / temperature.
Value make_sampled_softmax(LayerSpec& spec);

}  // namespace shoal
