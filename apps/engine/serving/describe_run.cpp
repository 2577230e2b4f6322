#include "shoal/engine/serving/describe_run.h"

#include <algorithm>

#include "shoal/engine/own_layers.h"
#include "shoal/engine/serving/description.h"
#include "shoal/io/loose_cells.h"
#include "shoal/layers/registry.h"

namespace shoal {
namespace {

using Kind = ModelOutput::Kind;

// The job's layers as nodes. A layer whose nodes can all stand by themselves is expanded, unless it is a
// leaf.
class NodeList {
 public:
  NodeList(Model& model, const std::vector<std::string>& leaves)
      : graph_(model.graph()), names_(graph_.data().values.size()) {
    const LayerRegistry registry = with_own_types(builtin_layers());
    std::vector<std::string> types;
    std::ranges::transform(registry, std::back_inserter(types),
                           [](const auto& known) { return known.first; });
    for (const std::string& leaf : leaves) {
      require(registry.contains(leaf), "--leaf: there is no type of layer '{}'{}", printable(leaf),
              suggest(leaf, types));
    }
    for (int field = 0; field < count_of(graph_.schema().fields); ++field) {
      names_[field] = graph_.schema().fields[field].name;
    }
    for (const LoadedLayer& layer : model.layers()) {
      const auto own = std::span(graph_.data().nodes).subspan(layer.nodes.begin, layer.nodes.size());
      const std::string type = Options(layer.options).text("type");
      const bool is_leaf = type != "dropout" && std::ranges::count(leaves, type) > 0;
      const bool expands =
          !is_leaf && std::ranges::none_of(own, [](const NodeInfo& node) { return node.spelling.empty(); });
      expands ? add_each(own) : add_whole(layer);
      for (const auto& [name, value] : layer.outputs) {
        values_[name] = value;
      }
    }
  }

  const std::vector<ModelNode>& nodes() const { return nodes_; }
  const std::vector<ModelNode>& losses() const { return losses_; }

  // By the name that the job gives it.
  ModelOutput output_of_layer(const std::string& name) const {
    const auto found = values_.find(name);
    if (found == values_.end()) {
      std::vector<std::string> known;
      std::ranges::transform(losses_, std::back_inserter(known), &ModelNode::name);
      std::ranges::transform(values_, std::back_inserter(known),
                             [](const auto& value) { return value.first; });
      refuse("--outputs: no loss or layer is named '{}'{}", printable(name), suggest(name, known));
    }
    const RowSpace needed{.view = graph_.schema().has_candidates() ? View::candidates : View::events};
    require(graph_.info(found->second).space == needed,
            "--outputs: '{}' does not have one vector for each {}", name,
            graph_.schema().has_candidates() ? "candidate" : "row");
    return {name, Kind::value, {names_[found->second.index]}};
  }

 private:
  std::vector<std::string> names_of(const std::vector<Value>& values) const {
    std::vector<std::string> names;
    std::ranges::transform(values, std::back_inserter(names),
                           [this](Value value) { return names_[value.index]; });
    return names;
  }

  void add_each(std::span<const NodeInfo> own) {
    for (const NodeInfo& info : own) {
      ModelNode node =
          ModelNode::of(info.name, names_of(info.inputs), Options::from_text(info.spelling, info.name));
      names_[info.output.index] = node.type == "dropout" ? node.inputs.front() : node.name;
      if (node.type != "dropout") {
        nodes_.push_back(std::move(node));
      }
    }
  }

  void add_whole(const LoadedLayer& layer) {
    Options keys = Options::from_text(layer.options.to_toml(), layer.name);
    if (builtin_layers().contains(keys.text("type"))) {
      keys.erase("dropout");
      keys.erase("recompute");
    }
    ModelNode node = ModelNode::of(layer.name, names_of(layer.inputs), keys);
    node.outputs.clear();
    for (const auto& [name, value] : layer.outputs) {
      node.outputs.push_back(name);
      names_[value.index] = name;
    }
    (layer.outputs.empty() ? losses_ : nodes_).push_back(std::move(node));
  }

  const Graph& graph_;
  std::vector<std::string> names_;  // Of each value, in the model.
  std::map<std::string, Value> values_;
  std::vector<ModelNode> nodes_, losses_;
};

ModelOutput output_of_loss(const ModelNode& loss) {
  if (!loss.table.empty()) {
    return {loss.name, Kind::top_items, {loss.inputs[0]}, loss.table};
  }
  if (loss.type == "in_batch_softmax") {
    return {loss.name, Kind::dot, {loss.inputs[0], loss.inputs[1]}, loss.inputs[2]};
  }
  require(loss.type == "binary_cross_entropy" || loss.type == "squared_error",
          "the loss '{}' of type \"{}\" cannot be exported", loss.name, loss.type);
  return {loss.name, loss.type == "squared_error" ? Kind::value : Kind::probability, {loss.inputs[0]}};
}

// What the chosen names stand for.
struct Heads {
  Heads(const NodeList& list, std::vector<std::string> names, bool is_ranking) {
    if (names.empty()) {
      // Evaluation, too, ranks by the first loss.
      std::ranges::transform(std::span(list.losses()).first(is_ranking ? list.losses().size() : 1),
                             std::back_inserter(names), &ModelNode::name);
    }
    for (const std::string& name : names) {
      require(std::ranges::count(names, name) == 1, "--outputs: '{}' is named twice", printable(name));
      const auto loss = std::ranges::find(list.losses(), name, &ModelNode::name);
      outputs.push_back(loss != list.losses().end() ? output_of_loss(*loss) : list.output_of_layer(name));
      require(outputs.back().kind != Kind::top_items || names.size() == 1,
              "--outputs: '{}' gives a list of items, so it must be the only output", name);
      if (loss != list.losses().end() && is_ranking) {
        losses.push_back(*loss);
      }
      values.insert(values.end(), outputs.back().inputs.begin(), outputs.back().inputs.end());
    }
  }

  bool has(Kind kind) const { return std::ranges::count(outputs, kind, &ModelOutput::kind) > 0; }

  std::vector<ModelOutput> outputs;
  std::vector<ModelNode> losses;
  std::vector<std::string> values;
};

// `format` has the columns that the outputs need.
void fix_column(const std::string& assignment, const RowFormat& format, Options fixed) {
  const std::size_t sign = assignment.find('=');
  require(sign != std::string::npos, "--fix {}: expected COLUMN=VALUE", printable(assignment));
  const std::string name = assignment.substr(0, sign);
  std::vector<std::string> known;
  RowFormat trial = format;
  for (ColumnSpec& column : trial.columns) {
    if (column.is_decoded() && (column.name == name || column.key() == name)) {
      require(!fixed.has(column.name), "--fix: '{}' is fixed twice", column.name);
      column.constant = fixed.text(column.name, assignment.substr(sign + 1));
    } else if (column.is_decoded() && std::ranges::count(known, column.key()) == 0) {
      known.push_back(column.key());
    }
  }
  require(std::ranges::any_of(trial.columns,
                              [](const ColumnSpec& column) { return column.constant.has_value(); }),
          "--fix: the outputs read no column '{}' of the files{}", printable(name), suggest(name, known));
  try {
    RowBlock block = trial.empty_block();
    apply_constants(trial, block, 0);
  } catch (const InputError& error) {
    refuse("--fix {}: {}", name, error.what());
  }
}

void erase_all_but(Options table, const std::set<std::string>& kept) {
  for (const std::string& key : table.keys()) {
    if (!kept.contains(key)) {
      table.erase(key);
    }
  }
}

// All but the graph.
Options settings_of(const Job& job, const RunState& state, const Heads& heads) {
  Options settings = Options::from_text(job.options.to_toml(), "the job");
  erase_all_but(settings, {"seed", "kernels", "data", "train", "eval"});
  erase_all_but(settings.table("train"), {"batch_size", "micro_batches", "precision"});
  settings.table("data").erase("cache");
  settings.table("eval").erase("every");
  if (!heads.has(Kind::probability)) {
    settings.table("eval").erase("group_by");
  }
  if (job.data.rows && !heads.has(Kind::dot)) {
    settings.table("eval").erase("top_k");
  }
  for (const auto& [name, value] : state.sums) {
    if (name.starts_with("columns.")) {
      settings.table("moments").number(name, value);
    }
  }
  for (const auto& [name, value] : state.counters) {
    if (name.starts_with("reading.")) {
      settings.table("spelling").integer(name, value);
    }
  }
  return settings;
}

}  // namespace

std::string describe_run(const Job& job, Model& model, const RunState& state, const GraphChoices& choices) {
  const NodeList list(model, choices.leaves);
  const Heads heads(list, choices.outputs, job.data.is_ranking());
  std::string graph;
  for (const ModelNode& node : Trace(list.nodes(), heads.values).nodes) {
    graph += node.to_toml("layers");
  }
  for (const ModelOutput& output : heads.outputs) {
    graph += output.to_toml();
  }
  for (const ModelNode& loss : heads.losses) {
    graph += loss.to_toml("losses");
  }
  Options settings = settings_of(job, state, heads);
  const Program program = Description(settings.to_toml() + graph, "the model").program_for(heads.outputs);
  for (const std::string& assignment : choices.fixed) {
    fix_column(assignment, program.format(), settings.table("fixed"));
  }
  return settings.to_toml() + graph;
}

}  // namespace shoal
