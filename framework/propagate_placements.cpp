#include <algorithm>
#include <map>

#include "shoal/framework/error.h"
#include "shoal/framework/graph_passes.h"

namespace shoal {
namespace {

constexpr char kRows = 'R';  // Of the batch.
constexpr char kIds = 'I';   // Of a table.
constexpr char kWhole = Labels::kWhole;
constexpr int kColumns = 1;

// What the job says about a node.
struct Annotation {
  enum class Kind : std::uint8_t { none, columns, rows, whole };

  Kind kind = Kind::none;
  std::string name;
  std::string where;
};

// One dim of one parameter.
struct Cut {
  Parameter* parameter = nullptr;
  int dim = 0;
};

class Propagator {
 public:
  Propagator(GraphData graph, const ProcessMesh& stage, const MeshKeys& keys)
      : graph_(std::move(graph)), mesh_(stage), keys_(keys), parts_(stage.shape().back()) {
    for (Parameter& parameter : graph_.parameters) {
      parameters_of_[parameter.layer].push_back(&parameter);
    }
  }

  GraphData run() && {
    require_known(keys_.split_columns, true);
    require_known(keys_.split_rows, true);
    require_known(keys_.keep_whole, false);
    for (ValueInfo& value : graph_.values) {
      if (value.is_field()) {
        value.distribution = of_rows(Placement::replicate());
      }
    }
    for (NodeInfo& node : std::exchange(graph_.nodes, {})) {
      visit(node);
      graph_.nodes.push_back(std::move(node));
    }
    return std::move(graph_);
  }

 private:
  Distribution of_rows(Placement placement) const { return {mesh_, {Placement::shard(0), placement}, 2}; }
  Placement placement_of(Value value) const { return along_tensor(graph_.values[value.index].distribution); }

  void require_known(const MeshKeys::Names& names, bool must_split) const {
    std::vector<std::string> known;
    for (const NodeInfo& node : graph_.nodes) {
      if (!must_split || node.labels.preferred != kWhole) {
        known.push_back(node.name);
      }
    }
    for (const std::string& name : names.all) {
      require(std::ranges::any_of(known, [&](const auto& node) { return is_under(node, name); }),
              "{}: no layer {}is named '{}'{}", names.where, must_split ? "whose weights can be split " : "",
              name, suggest(name, known));
    }
  }

  // The longest name counts.
  Annotation annotation_of(const NodeInfo& node) const {
    using Kind = Annotation::Kind;
    Annotation found;
    for (const auto& [kind, names] :
         {std::pair(Kind::columns, &keys_.split_columns), std::pair(Kind::rows, &keys_.split_rows),
          std::pair(Kind::whole, &keys_.keep_whole)}) {
      for (const std::string& name : names->all) {
        if (!is_under(node.name, name) || name.size() < found.name.size()) {
          continue;
        }
        require(name != found.name || kind == found.kind, "{}: '{}' is also in {}, but {}", names->where,
                name, found.where,
                kind == Kind::rows ? "the axis 'tensor' cannot split two dims of one tensor"
                                   : "a layer is either split or whole");
        found = {kind, name, names->where};
      }
    }
    return found;
  }

  Cut first_cut(const NodeInfo& node, const std::function<bool(char label, int dim)>& is_wanted) {
    for (Parameter* parameter : parameters_of_[node.layer]) {
      const auto dims = static_cast<int>(parameter->labels.size());
      const int rows = dims - 2;  // The dim of a matrix's, also in a stack.
      for (int dim = rows; rows >= 0 && dim < dims; ++dim) {
        if (parameter->labels[dim] != kWhole && is_wanted(parameter->labels[dim], dim - rows)) {
          return {parameter, dim};
        }
      }
    }
    return {};
  }

  bool leaves_none_empty(const Cut& cut) const {
    const Parameter& parameter = *cut.parameter;
    const bool cuts_columns = cut.dim + 1 == count_of(parameter.shape);
    std::vector<Index> extents = (cuts_columns ? parameter.column_dim : parameter.row_dim).sections;
    extents.push_back(parameter.shape[cut.dim]);
    return std::ranges::all_of(
        extents, [this](Index extent) { return shard_extent(extent, parts_, parts_ - 1).size() > 0; });
  }

  // Unless the job says otherwise, a node goes on with an input that is split, and else starts a split.
  Cut choose_cut(const NodeInfo& node, const Annotation& annotation) {
    if (parts_ == 1 || node.labels.preferred == kWhole || annotation.kind == Annotation::Kind::whole) {
      return {};
    }
    if (annotation.kind != Annotation::Kind::none) {
      const int wanted = annotation.kind == Annotation::Kind::columns ? kColumns : 0;
      const Cut cut = first_cut(node, [&](char /*label*/, int dim) { return dim == wanted; });
      require(cut.parameter != nullptr && leaves_none_empty(cut), "{}: '{}' has too few {} for {} ranks",
              annotation.where, node.name, wanted == kColumns ? "columns" : "rows", parts_);
      return cut;
    }
    const bool goes_on = placement_of(node.inputs.front()).is_shard() && node.labels.of_input(0) != kWhole;
    const char label = goes_on ? node.labels.of_input(0) : node.labels.preferred;
    const Cut cut = first_cut(node, [&](char other, int /*dim*/) { return other == label; });
    return cut.parameter != nullptr && leaves_none_empty(cut) ? cut : Cut{};
  }

  // The parameters come first, so that their split wins and they never move.
  Propagation propagate_through(const NodeInfo& node) {
    const Annotation annotation = annotation_of(node);
    const Cut cut = choose_cut(node, annotation);
    Signature signature{.linearity = node.labels.linearity};
    std::vector<Distribution> operands;
    const auto add = [&](std::string labels, Distribution distribution, bool is_addend) {
      if (is_addend) {
        signature.addends.push_back(static_cast<int>(operands.size()));
      }
      signature.operands.push_back(std::move(labels));
      operands.push_back(std::move(distribution));
    };
    for (const Parameter* parameter : parameters_of_[node.layer]) {
      const auto dims = static_cast<int>(parameter->shape.size());
      const Placement placement = parameter == cut.parameter ? Placement::shard(cut.dim) : Placement{};
      add(parameter->labels.empty() ? std::string(dims, kWhole) : parameter->labels,
          {mesh_, {Placement::replicate(), placement}, dims}, parameter->is_addend);
    }
    for (int input = 0; input < count_of(node.inputs); ++input) {
      add({kRows, node.labels.of_input(input)}, of_rows(placement_of(node.inputs[input])),
          input == node.labels.addend);
    }
    if (node.output.exists()) {
      signature.results = {{kRows, node.labels.output}};
      // The ranks along the tensor axis each ask a table for some of the ids, and take zeros for the others.
      if (parts_ > 1 && graph_.values[node.output.index].looked_up) {
        add({kIds}, {mesh_, {Placement::replicate(), Placement::shard(0)}, 1}, false);
      }
    }
    if (annotation.kind == Annotation::Kind::whole) {
      signature.whole = node.labels.inputs;
    }
    return propagate(signature, operands);
  }

  void visit(NodeInfo& node) {
    const Propagation found = propagate_through(node);
    const auto needed = [&](std::size_t operand) {
      return std::get<Distribution>(found.operation.operands()[operand]);
    };
    std::size_t operand = 0;
    for (Parameter* parameter : parameters_of_[node.layer]) {
      parameter->distribution = needed(operand);
      parameter->gradient_distribution = found.gradients[operand++];
    }
    for (int input = 0; input < count_of(node.inputs); ++input, ++operand) {
      const Value value = node.inputs[input];
      const Conversion conversion{placement_of(value), along_tensor(needed(operand)),
                                  along_tensor(found.gradients[operand]), graph_.values[value.index].width};
      graph_.replace_input(node, input, resharded(value, conversion, node));
    }
    if (node.output.exists()) {
      graph_.values[node.output.index].distribution =
          std::get<Distribution>(found.operation.results().front());
    }
    node.distribution = found.operation;
  }

  // Nodes that need a value alike share one reshard.
  Value resharded(Value value, const Conversion& conversion, const NodeInfo& reader) {
    // In two steps, so that a sum is found once, whatever its readers do with it.
    if (conversion.from.is_partial() && conversion.gradient.is_partial()) {
      const Placement whole = Placement::replicate();
      const Value sum = resharded(value, {conversion.from, whole, whole, conversion.width}, reader);
      return resharded(sum, {whole, conversion.to, conversion.gradient, conversion.width}, reader);
    }
    const ValueInfo source = graph_.values[value.index];
    if (conversion.from == conversion.to && (source.is_field() || conversion.passes_gradient())) {
      return value;
    }
    require(!source.has_sections || !conversion.from.is_shard(),
            "{}: '{}' must be split as '{}' is, whose heads it reads; name both or neither",
            keys_.keep_whole.where, reader.name, source.name);
    for (const auto& [earlier, result] : reshards_of_[value.index]) {
      if (earlier == conversion) {
        return result;
      }
    }
    const Distribution target = of_rows(conversion.to);
    const Value result = graph_.add_copy_of(value, source.name + "'", target);
    graph_.nodes.push_back(
        {.name = source.name + "'",
         .inputs = {value},
         .output = result,
         .space = source.space,
         .has_side_work = false,
         .kind = NodeInfo::Kind::reshard,
         .conversion = conversion,
         .distribution = OperationDistribution(mesh_, {of_rows(conversion.from)}, {target})});
    reshards_of_[value.index].emplace_back(conversion, result);
    return result;
  }

  GraphData graph_;
  const ProcessMesh& mesh_;
  const MeshKeys& keys_;
  Index parts_;
  std::map<int, std::vector<Parameter*>> parameters_of_;  // By layer.
  std::map<int, std::vector<std::pair<Conversion, Value>>> reshards_of_;
};

}  // namespace

GraphData propagate_placements(GraphData graph, const ProcessMesh& stage, const MeshKeys& keys) {
  return Propagator(std::move(graph), stage, keys).run();
}

}  // namespace shoal
