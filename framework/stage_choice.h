// Where a graph is cut into the segments of a pipeline. It reads the job alone, so every rank cuts alike.
#pragma once

#include "shoal/framework/graph_data.h"
#include "shoal/framework/job_mesh.h"

namespace shoal {

// The first node of each segment. The losses must be the graph's last nodes, and stay together.
std::vector<Index> choose_cuts(const GraphData& graph, const MeshKeys& keys,
                               const std::array<Index, kViews>& tokens);

}  // namespace shoal
