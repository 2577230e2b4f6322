#pragma once

#include "shoal/framework/graph_loader.h"

namespace shoal {

// What evaluation needs to score rows against their labels.
struct BinaryHead {
  Value logits;
  int label_field = 0;
};

// A service of the graph, to which each binary loss adds itself.
using BinaryHeads = std::vector<BinaryHead>;

// "binary_cross_entropy", of logits of width 1 and a label column: the mean over the rows of the global
// batch.
Value make_binary_cross_entropy(LayerSpec& spec);

}  // namespace shoal
