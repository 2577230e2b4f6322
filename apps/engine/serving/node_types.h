// The types of an exported model's nodes.
#pragma once

#include "shoal/engine/serving/served_model.h"
#include "shoal/framework/graph_loader.h"
#include "shoal/layers/embedding/feature.h"

namespace shoal {

// A service of the graph, to which its embedding nodes add themselves.
struct PackedFeatures {
  TableWidths widths;
  std::vector<std::pair<std::string, Feature>> by_table;
};

// Those of a job, with packed tables, and the parts that its layers are expanded into.
const LayerRegistry& node_types();

}  // namespace shoal
