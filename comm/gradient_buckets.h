#pragma once

#include "shoal/comm/group.h"
#include "shoal/framework/graph.h"

namespace shoal {

// Sums the dense gradients of one layout over the mesh axes on which they are partial, a bucket at a time,
// while backward is still running.
class GradientBuckets {
 public:
  // Small at first, so that the network starts early; then large, so that latency does not count.
  static constexpr std::array<Index, 3> kLimits{Index{64} << 10, Index{1} << 20, Index{16} << 20};
  static constexpr int kAfterBackward = -1;

  struct Bucket {
    int last_node = kAfterBackward;
    Extent range;
  };

  // Those of the data axis. They cover the layout, and each can be cut into its shares. A rank then gets the
  // sum of its own share of each.
  static std::vector<Bucket> plan(const ParameterLayout& layout);

  // `along_data` has the ranks with copies of the layout's parameters.
  GradientBuckets(const Graph& graph, const ParameterLayout& layout, const Group& along_data,
                  const Group& along_tensor);

  // Backward has queued all work of `node`, for the last time in this step.
  void node_done(int node);
  void finish();

  Index count() const { return count_of(buckets_); }

 private:
  void start(const Bucket& bucket);

  const Graph& graph_;
  const ParameterLayout& layout_;
  Communicator& along_data_;
  Communicator& along_tensor_;
  std::vector<Bucket> buckets_;
  bool has_started_ = false;
};

}  // namespace shoal
