#include <algorithm>
#include <map>

#include "shoal/framework/graph_passes.h"
#include "shoal/framework/stage_choice.h"

namespace shoal {
namespace {

using Entry = OperationDistribution::Entry;

// A lookup moves to its first reader, so that its rows need not cross a cut. Losses move to the end.
void reorder(GraphData& graph) {
  std::map<int, NodeInfo> lookups;  // By their value.
  std::vector<NodeInfo> losses;
  const auto add_lookups_of = [&](const NodeInfo& reader) {
    for (const Value input : reader.inputs) {
      if (auto waiting = lookups.extract(input.index)) {
        graph.nodes.push_back(std::move(waiting.mapped()));
      }
    }
  };
  for (NodeInfo& node : std::exchange(graph.nodes, {})) {
    if (!node.output.exists()) {
      losses.push_back(std::move(node));
    } else if (const int value = node.output.index; graph.values[value].looked_up) {
      lookups.emplace(value, std::move(node));
    } else {
      add_lookups_of(node);
      graph.nodes.push_back(std::move(node));
    }
  }
  std::ranges::for_each(losses, add_lookups_of);
  std::ranges::move(losses, std::back_inserter(graph.nodes));
}

Distribution moved_to(const ProcessMesh& mesh, const std::optional<Distribution>& distribution) {
  const Distribution& old = placed(distribution);
  return {mesh, old.placements(), old.tensor_rank()};
}

std::vector<Entry> moved_to(const ProcessMesh& mesh, const std::vector<Entry>& entries) {
  std::vector<Entry> moved;
  moved.reserve(entries.size());
  for (const Entry& entry : entries) {
    moved.emplace_back(moved_to(mesh, std::get<Distribution>(entry)));
  }
  return moved;
}

class Cutter {
 public:
  Cutter(GraphData& graph, const ProcessMesh& mesh)
      : graph_(graph), stages_(mesh.sub_meshes(kPipelineAxis)) {}

  void run(const std::vector<Index>& starts) {
    const std::vector<int> last_reader = graph_.last_readers();
    std::vector<NodeInfo> nodes = std::exchange(graph_.nodes, {});
    std::map<int, int> stage_of_layer;
    for (Index index = 0; index < count_of(nodes); ++index) {
      if (segment_ + 1 < count_of(starts) && starts[segment_ + 1] == index) {
        std::erase_if(live_, [&](const auto& entry) { return last_reader[entry.first] < index; });
        begin_segment();
      }
      stage_of_layer[nodes[index].layer] = stage();
      add(std::move(nodes[index]));
    }
    for (Parameter& parameter : graph_.parameters) {
      const ProcessMesh& mesh = stages_[stage_of_layer.at(parameter.layer)];
      parameter.distribution = moved_to(mesh, parameter.distribution);
      parameter.gradient_distribution = moved_to(mesh, parameter.gradient_distribution);
    }
  }

 private:
  int stage() const { return static_cast<int>(segment_ % count_of(stages_)); }
  int chunk() const { return static_cast<int>(segment_ / count_of(stages_)); }
  const ProcessMesh& mesh() const { return stages_[stage()]; }

  void add(NodeInfo node) {
    for (int input = 0; input < count_of(node.inputs); ++input) {
      if (const auto here = live_.find(node.inputs[input].index); here != live_.end()) {
        graph_.replace_input(node, input, here->second);
      }
    }
    if (node.output.exists()) {
      live_[node.output.index] = node.output;
      ValueInfo& output = graph_.values[node.output.index];
      output.distribution = moved_to(mesh(), output.distribution);
    }
    const OperationDistribution old = placed(node.distribution);
    node.distribution.emplace(mesh(), moved_to(mesh(), old.operands()), moved_to(mesh(), old.results()),
                              chunk());
    graph_.nodes.push_back(std::move(node));
  }

  void add_link(NodeInfo::Kind kind, Value value) {
    const ValueInfo& info = graph_.values[value.index];
    NodeInfo node{.name = info.name, .space = info.space, .has_side_work = false, .kind = kind};
    const std::vector<Entry> entry{placed(info.distribution)};
    if (kind == NodeInfo::Kind::send) {
      node.inputs = {value};
      node.distribution.emplace(mesh(), entry, std::vector<Entry>{}, chunk());
    } else {
      node.output = value;
      node.distribution.emplace(mesh(), std::vector<Entry>{}, entry, chunk());
    }
    graph_.nodes.push_back(std::move(node));
  }

  void begin_segment() {
    for (const auto& [original, here] : live_) {
      add_link(NodeInfo::Kind::send, here);
    }
    ++segment_;
    for (auto& [original, here] : live_) {
      const ValueInfo& info = graph_.values[original];
      here = graph_.add_copy_of(here, info.name, moved_to(mesh(), info.distribution));
      add_link(NodeInfo::Kind::receive, here);
    }
  }

  GraphData& graph_;
  std::vector<ProcessMesh> stages_;
  Index segment_ = 0;
  std::map<int, Value> live_;  // What stands for each value in this segment.
};

}  // namespace

GraphData cut_into_stages(GraphData graph, const ProcessMesh& mesh, const MeshKeys& keys,
                          const std::array<Index, kViews>& tokens) {
  if (keys.pipeline > 1) {
    reorder(graph);
    Cutter(graph, mesh).run(choose_cuts(graph, keys, tokens));
  }
  return graph;
}

}  // namespace shoal
