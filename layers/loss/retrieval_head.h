// What the losses share that score each token's query against the unit rows of a table.
#pragma once

#include "shoal/framework/graph_loader.h"
#include "shoal/layers/embedding/lookup.h"

namespace shoal {

// What evaluation needs to rank a table's items for a sequence.
struct RetrievalHead {
  Value queries;
  Lookup* items = nullptr;
};

// A service of the graph.
using RetrievalHeads = std::vector<RetrievalHead>;

// For a loss of queries and target ids: checks them, and adds its head. Returns the source of the targets.
int add_retrieval_head(Setup& setup, Lookup& items);

// Row i of `units` = unit(row i of `rows`), with zeros in the gap, for i below `*live` if that is given.
void make_unit_rows(Device& device, const Tensor& rows, const std::int32_t* live, const Tensor& units);
// Adds the gradient of the answer's rows, given that of their units.
void add_row_gradients(Device& device, const Lookup::Answer& answer, const Tensor& d_units);

}  // namespace shoal
