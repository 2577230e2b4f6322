#include "shoal/comm/gradient_buckets.h"

#include "shoal/comm/group_by_size.h"

namespace shoal {
namespace {

// The group over which a gradient is still to be summed, or null if it is whole already.
Group* summing_group(const Parameter& parameter, MeshGroups& groups) {
  Group* found = nullptr;
  const std::vector<Placement>& placements = parameter.gradient_distribution.placements();
  for (int axis = 0; axis < count_of(placements); ++axis) {
    if (placements[axis].is_partial() && groups.along(axis).size() > 1) {
      ensure(found == nullptr, "the gradient of '{}' is partial on several axes", parameter.name);
      found = &groups.along(axis);
    }
  }
  return found;
}

}  // namespace

GradientBuckets::GradientBuckets(const Graph& graph, MeshGroups& groups, std::span<const Index> limits)
    : graph_(graph) {
  // A bucket is one range of the store, so it is formed within a run of neighbours that share a group.
  const std::deque<Parameter>& parameters = graph.parameters().all();
  for (auto next = parameters.rbegin(); next != parameters.rend();) {
    Group* group = summing_group(*next, groups);
    const auto run = next;
    std::vector<SizedValue> sizes;
    for (; next != parameters.rend() && summing_group(*next, groups) == group; ++next) {
      sizes.push_back({next->span(), DType::f32});
    }
    if (group == nullptr) {
      continue;
    }
    for (const std::vector<Index>& members : group_by_size(sizes, limits)) {
      const Parameter& highest = run[members.front()];
      const Parameter& lowest = run[members.back()];
      buckets_.push_back(
          {lowest.node, lowest.offset, highest.offset + highest.span() - lowest.offset, &group->device()});
    }
  }
}

void GradientBuckets::node_done(int node) {
  Communicator* advanced = nullptr;
  for (const Bucket& bucket : buckets_) {
    if (bucket.last_node == node) {
      graph_.await_parameter_gradients();
      bucket.group->start_sum(graph_.parameters().gradients() + bucket.offset, bucket.count);
    } else if (bucket.last_node > node && bucket.group != advanced) {
      advanced = bucket.group;
      advanced->advance();
    }
  }
}

void GradientBuckets::finish() {
  for (const Bucket& bucket : buckets_) {
    bucket.group->finish_sums();
  }
}

}  // namespace shoal
