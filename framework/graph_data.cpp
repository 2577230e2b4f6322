#include "shoal/framework/graph_data.h"

#include <algorithm>

namespace shoal {

Extent rows_in(const BatchSlice& slice, RowSpace space) {
  return space.is_tokens() ? slice.tokens : slice.entries[space.bag_field];
}

Index rows_in(const Batch& batch, Index micro_batch, RowSpace space) {
  return rows_in(batch.in(space.view)->slices[micro_batch], space).size();
}

bool GraphData::has_layer(int layer) const {
  return std::ranges::find(nodes, layer, &NodeInfo::layer) != nodes.end();
}

std::vector<int> GraphData::last_readers() const {
  std::vector<int> last(values.size(), -1);
  for (int node = 0; node < count_of(nodes); ++node) {
    for (const Value input : nodes[node].inputs) {
      last[input.index] = node;
    }
  }
  return last;
}

Value GraphData::add_copy_of(Value value, std::string name, Distribution distribution) {
  const ValueInfo& original = values[value.index];
  ValueInfo copy{std::move(name), original.width, original.type, original.space};
  copy.distribution = std::move(distribution);
  values.push_back(std::move(copy));
  return {static_cast<int>(values.size()) - 1};
}

void GraphData::replace_input(NodeInfo& node, int input, Value value) {
  const Value old = std::exchange(node.inputs[input], value);
  if (ValueInfo& info = values[old.index]; old != value && !node.output.exists() && info.pinned) {
    info.pinned = false;
    info.stand_in = value;
    values[value.index].pinned = true;
  }
}

Index GraphData::message_bytes(const NodeInfo& node, Index rows) const {
  const ValueInfo& value = values[(node.output.exists() ? node.output : node.inputs.front()).index];
  return rows * padded(value.width) * size_of(value.type);
}

Index GraphData::message_bytes(NodeInfo::Kind kind, int chunk, const Batch& batch, Index micro_batch) const {
  Index bytes = 0;
  for (const NodeInfo& node : nodes) {
    if (node.kind == kind && node.chunk == chunk) {
      bytes += message_bytes(node, rows_in(batch, micro_batch, node.space));
    }
  }
  return bytes;
}

}  // namespace shoal
