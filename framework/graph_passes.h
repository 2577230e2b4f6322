// From the graph that the layers declare to the one that a rank runs. Each pass is a pure function that keeps
// the numbers of values, layers and parameters.
#pragma once

#include "shoal/framework/graph_data.h"
#include "shoal/framework/job_mesh.h"

namespace shoal {

// Gives every value, parameter and node a distribution on the mesh of one stage, and inserts a reshard
// wherever a node needs a value, or leaves its gradient, in another one.
GraphData propagate_placements(GraphData graph, const ProcessMesh& stage, const MeshKeys& keys);

// Deals the nodes to the stages as consecutive segments, with all losses in the last. What a later segment
// reads is passed on by sends and receives. `tokens` is how many a sample has in each view.
GraphData cut_into_stages(GraphData graph, const ProcessMesh& mesh, const MeshKeys& keys,
                          const std::array<Index, kViews>& tokens);

// The nodes of the rank's stage, with local shapes, collectives for reshards, and no distributions.
GraphData dist_to_dense(GraphData graph, int rank);

}  // namespace shoal
