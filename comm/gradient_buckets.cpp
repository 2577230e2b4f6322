#include "shoal/comm/gradient_buckets.h"

#include <algorithm>

#include "shoal/comm/group_by_size.h"

namespace shoal {
namespace {

using Bucket = GradientBuckets::Bucket;
using Holding = Parameter::Holding;

// In the order in which they fill.
void add_buckets(const ParameterLayout& layout, Holding holding, std::vector<Bucket>& buckets) {
  std::vector<const Parameter*> parameters;
  std::vector<SizedValue> sizes;
  for (auto next = layout.in_order().rbegin(); next != layout.in_order().rend(); ++next) {
    if ((*next)->holding == holding) {
      parameters.push_back(*next);
      sizes.push_back({(*next)->span(), DType::f32});
    }
  }
  for (const std::vector<Index>& members : group_by_size(sizes, GradientBuckets::kLimits)) {
    const Parameter& highest = *parameters[members.front()];
    const Parameter& lowest = *parameters[members.back()];
    buckets.push_back({lowest.node, {lowest.offset, highest.offset + highest.span()}});
  }
}

}  // namespace

std::vector<Bucket> GradientBuckets::plan(const ParameterLayout& layout) {
  std::vector<Bucket> buckets;
  add_buckets(layout, Holding::split, buckets);
  add_buckets(layout, Holding::copied, buckets);
  // These are few, and wait for their sum along the tensor axis.
  buckets.push_back({kAfterBackward, layout.range_of(Holding::summed)});
  // A bucket that reaches into the next one's parameters waits for them too.
  for (Bucket& bucket : buckets) {
    bucket.range = {round_up(bucket.range.begin, layout.grain()), round_up(bucket.range.end, layout.grain())};
    for (const Parameter* parameter : layout.in_order()) {
      if (overlap(bucket.range, {parameter->offset, parameter->offset + parameter->span()}).size() > 0) {
        bucket.last_node = std::min(bucket.last_node, parameter->node);
      }
    }
  }
  std::erase_if(buckets, [](const Bucket& bucket) { return bucket.range.size() == 0; });
  return buckets;
}

GradientBuckets::GradientBuckets(const Graph& graph, const ParameterLayout& layout, const Group& along_data,
                                 const Group& along_tensor)
    : graph_(graph), layout_(layout), along_data_(along_data.device()), along_tensor_(along_tensor.device()) {
  if (along_data_.size() > 1) {
    buckets_ = plan(layout);
  }
}

void GradientBuckets::start(const Bucket& bucket) {
  const ParameterStore& store = graph_.parameters();
  graph_.await_parameter_gradients();
  along_data_.start_sum(store.gradients() + bucket.range.begin, bucket.range.size(),
                        layout_.shares() > 1 ? SumFor::shares : SumFor::all);
  has_started_ = true;
}

void GradientBuckets::node_done(int node) {
  if (has_started_) {
    along_data_.advance();
  }
  for (const Bucket& bucket : buckets_) {
    if (bucket.last_node == node) {
      start(bucket);
    }
  }
}

void GradientBuckets::finish() {
  if (const Extent summed = layout_.range_of(Holding::summed); summed.size() > 0) {
    along_tensor_.all_reduce(graph_.parameters().gradients() + summed.begin, summed.size(), DType::f32,
                             Reduction::sum);
  }
  node_done(kAfterBackward);
  if (std::exchange(has_started_, false)) {
    along_data_.finish_sums();
  }
}

}  // namespace shoal
