#include <algorithm>
#include <map>

#include "shoal/framework/graph_passes.h"

namespace shoal {
namespace {

using Holding = Parameter::Holding;

TensorSplit split_along(const ProcessMesh& mesh, int rank) {
  return {mesh.shape().back(), mesh.coordinate(rank).back()};
}

// A layer's node is split if any operand is. They then share the label that is split.
void lower_layer(NodeInfo& node, const OperationDistribution& operation, int rank) {
  const auto is_split = [](const OperationDistribution::Entry& entry) {
    return along_tensor(std::get<Distribution>(entry)).is_shard();
  };
  if (std::ranges::none_of(operation.operands(), is_split)) {
    return;
  }
  node.split = split_along(operation.mesh(), rank);
  node.makes_term = node.output.exists() && !is_split(operation.results().front());
  for (ScratchInfo& scratch : node.scratch) {
    scratch.width = scratch.is_split ? node.split.of(scratch.width).size() : scratch.width;
  }
}

void lower_node(NodeInfo& node, int rank) {
  const OperationDistribution operation = placed(std::exchange(node.distribution, {}));
  node.chunk = std::max(operation.chunk_id(), 0);
  if (node.kind == NodeInfo::Kind::layer) {
    lower_layer(node, operation, rank);
  } else if (node.kind == NodeInfo::Kind::reshard) {
    node.kind = NodeInfo::Kind::collective;
    node.passes_gradient = node.conversion.passes_gradient() ? 0 : -1;
    node.is_alias = node.conversion.from == node.conversion.to;
  }
}

void lower_value(ValueInfo& value, int rank) {
  const Distribution distribution = placed(std::exchange(value.distribution, {}));
  if (distribution.mesh().contains(rank) && along_tensor(distribution).is_shard()) {
    value.width = split_along(distribution.mesh(), rank).of(value.width).size();
  }
}

void lower_parameter(Parameter& parameter, int rank) {
  const Distribution distribution = placed(std::exchange(parameter.distribution, {}));
  const Placement placement = along_tensor(distribution);
  const Placement gradient = along_tensor(std::exchange(parameter.gradient_distribution, {}));
  if (distribution.mesh().contains(rank)) {
    const Index along_data = distribution.mesh().coordinate(rank).front();
    parameter.stack_split.coordinate = along_data % parameter.stack_split.parts;
  }
  if (!distribution.mesh().contains(rank) || !placement.is_shard()) {
    parameter.holding = gradient.is_partial() ? Holding::summed : Holding::copied;
    return;
  }
  parameter.holding = Holding::split;
  const bool splits_columns = placement.dim + 1 == count_of(parameter.shape);
  (splits_columns ? parameter.column_dim : parameter.row_dim).split = split_along(distribution.mesh(), rank);
}

}  // namespace

GraphData dist_to_dense(GraphData graph, int rank) {
  std::erase_if(graph.nodes,
                [rank](const NodeInfo& node) { return !placed(node.distribution).mesh().contains(rank); });
  std::map<int, int> node_of_layer;
  for (int node = 0; node < count_of(graph.nodes); ++node) {
    lower_node(graph.nodes[node], rank);
    node_of_layer[graph.nodes[node].layer] = node;
  }
  const std::vector<int> last_reader = graph.last_readers();
  for (std::size_t value = 0; value < graph.values.size(); ++value) {
    lower_value(graph.values[value], rank);
    graph.values[value].converted = graph.values[value].converted && last_reader[value] >= 0;
  }
  for (Parameter& parameter : graph.parameters) {
    lower_parameter(parameter, rank);
  }
  for (std::vector<Parameter>* all : {&graph.parameters, &graph.statistics}) {
    for (Parameter& parameter : *all) {
      const auto node = node_of_layer.find(parameter.layer);
      parameter.holding = node == node_of_layer.end() ? Holding::absent : parameter.holding;
      parameter.node = node == node_of_layer.end() ? 0 : node->second;
    }
  }
  return graph;
}

}  // namespace shoal
