#pragma once

#include "shoal/framework/graph_loader.h"
#include "shoal/layers/embedding/lookup.h"

namespace shoal {

// What evaluation needs to rank a table's items for a sequence.
struct RetrievalHead {
  Value queries;
  Lookup* items = nullptr;
};

// A service of the graph, to which each retrieval loss adds itself.
using RetrievalHeads = std::vector<RetrievalHead>;

// "sampled_softmax", of queries and target ids: the mean over all tokens of the global batch of the
// cross-entropy between a token's target and its own negatives, with logits query . unit(row) / temperature.
Value make_sampled_softmax(LayerSpec& spec);

// Row i of `units` = unit(row i of `rows`), with zeros in the gap, for i below `*live` if that is given.
void make_unit_rows(Device& device, const Tensor& rows, const std::int32_t* live, const Tensor& units);

}  // namespace shoal
