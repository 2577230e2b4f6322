#pragma once

#include "shoal/framework/graph_loader.h"

namespace shoal {

// "shared_softmax": as "sampled_softmax", but all tokens of a step have the same negatives, so that few rows
// are looked up and the scores are matrix products. Logits are lowered by the log of an item's expected
// count.
Value make_shared_softmax(LayerSpec& spec);

}  // namespace shoal
