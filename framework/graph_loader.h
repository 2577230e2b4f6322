// Builds a graph from the [[layers]] of a job.
#pragma once

#include "shoal/framework/graph.h"
#include "shoal/framework/options.h"

namespace shoal {

// One entry of [[layers]], with its inputs resolved. It may become several nodes.
struct LayerSpec {
  Graph& graph;
  std::string name;
  std::vector<Value> inputs;
  Options options;
  // Of a layer that has several. Others read them as NAME.OUTPUT, and the factory returns any of them.
  std::map<std::string, Value> outputs;

  // The entry as a single node.
  template <class L, class... Args>
  Value add(Args&&... args) const {
    return graph.add<L>(name, inputs, options.where(), std::forward<Args>(args)...);
  }

  // A node named NAME.PART.
  template <class L, class... Args>
  Value add_part(std::string_view part, std::vector<Value> part_inputs, Args&&... args) const {
    return graph.add<L>(fmt::format("{}.{}", name, part), std::move(part_inputs), options.where(),
                        std::forward<Args>(args)...);
  }

  // Of the first input.
  View view() const { return graph.info(inputs.front()).space.view; }
  void expect_inputs(Index count) const;
  // The width of the only input, which must be a matrix or a field of numbers.
  Index sole_input_width() const;

  // A dropout rate, in [0, 1).
  float rate(std::string_view key);
};

// Adds an entry's nodes and returns the last output, if there is one.
using LayerFactory = Value (*)(LayerSpec&);
using LayerRegistry = std::map<std::string, LayerFactory>;

constexpr Index kMostLayers = 4096;
constexpr Index kMostWidth = Index{1} << 20;

// What became of an entry.
struct LoadedLayer {
  std::string name;
  Options options;
  std::vector<Value> inputs;
  std::map<std::string, Value> outputs;  // By the names that inputs give them. A loss has none.
  Extent nodes;
};

// Adds the entry's nodes, and refuses a key that its factory does not know.
LoadedLayer add_layer(LayerSpec spec, LayerFactory factory);

// Entries may come in any order, and are returned in that of their nodes. Refuses an unknown type or input, a
// cycle, a shape that does not fit, a layer that feeds no loss, and a graph with no loss.
std::vector<LoadedLayer> load_layers(Options& job, const LayerRegistry& registry, Graph& graph);

// Layer and table names become parts of keys and of paths in a checkpoint.
void require_plain_name(std::string_view name, const std::string& where);

}  // namespace shoal
