#pragma once

#include "shoal/comm/group.h"
#include "shoal/framework/graph.h"

namespace shoal {

// Sums the dense gradients over the mesh axes on which they are partial, a bucket at a time, while
// backward is still running.
class GradientBuckets {
 public:
  // Small at first, so that the network starts early; then large, so that latency does not count.
  static constexpr std::array<Index, 3> kLimits{Index{64} << 10, Index{1} << 20, Index{16} << 20};

  GradientBuckets(const Graph& graph, MeshGroups& groups, std::span<const Index> limits = kLimits);

  // Backward has queued all work of `node`.
  void node_done(int node);
  void finish();

  Index count() const { return count_of(buckets_); }

 private:
  struct Bucket {
    int last_node;
    Index offset;
    Index count;
    Communicator* group;
  };

  const Graph& graph_;
  std::vector<Bucket> buckets_;  // In the order in which they fill.
};

}  // namespace shoal
