#include "shoal/framework/lifetimes.h"

#include <algorithm>

#include "shoal/framework/error.h"
#include "shoal/framework/tensor.h"

namespace shoal {
namespace {

class Analysis {
 public:
  explicit Analysis(const GraphData& graph) : graph_(graph), nodes_(static_cast<int>(graph.nodes.size())) {
    result_.of_value.assign(graph.values.size(), -1);
    result_.of_gradient.assign(graph.values.size(), -1);
    result_.of_scratch.resize(graph.nodes.size());
    result_.accumulates.resize(graph.nodes.size());
  }

  Lifetimes run() {
    for (std::size_t value = 0; value < graph_.values.size(); ++value) {
      if (graph_.values[value].converted) {
        result_.of_value[value] =
            new_buffer(graph_.values[value], 0, graph_.values[value].pinned ? end_of_step() : 0);
      }
    }
    for (int node = 0; node < nodes_; ++node) {
      visit_forward(node);
    }
    for (int node = nodes_ - 1; graph_.has_backward && node >= 0; --node) {
      visit_backward(node);
    }
    for (Lifetimes::Buffer& buffer : result_.buffers) {
      buffer.chunk = pass_at(buffer.first).first;
      buffer.outlasts_pass = pass_at(buffer.first) != pass_at(buffer.last);
    }
    return std::move(result_);
  }

 private:
  int end_of_step() const { return 2 * nodes_; }
  int backward_of(int node) const { return 2 * nodes_ - 1 - node; }
  int after_side_work(int node) const {
    if (!graph_.has_backward) {
      return node;
    }
    return backward_of(node) + (graph_.nodes[node].has_side_work ? kSideWorkLag : 0);
  }

  // Its chunk, and whether it is backward.
  std::pair<int, bool> pass_at(int moment) const {
    const bool is_backward = moment >= nodes_;
    return {graph_.nodes[is_backward ? std::max(backward_of(moment), 0) : moment].chunk, is_backward};
  }

  int new_buffer(const Lifetimes::Buffer& buffer) {
    result_.buffers.push_back(buffer);
    return static_cast<int>(result_.buffers.size()) - 1;
  }

  int new_buffer(const ValueInfo& value, int first, int last) {
    return new_buffer({value.width, value.type, value.space, first, last});
  }

  Lifetimes::Buffer& root(int buffer) { return result_.buffers[result_.root_of(buffer)]; }

  void extend(int buffer, int moment) {
    if (buffer >= 0) {
      root(buffer).last = std::max(root(buffer).last, moment);
    }
  }

  // Where an input of a joining node can live within the output, so that nothing is copied. Its rows must
  // start on 16 bytes, and the gap after them must be nobody's.
  std::optional<Index> column_within(const NodeInfo& node, int slot) const {
    if (!node.joins_inputs || std::ranges::count(node.inputs, node.inputs[slot]) > 1) {
      return {};
    }
    Index column = 0;
    for (int earlier = 0; earlier < slot; ++earlier) {
      column += graph_.values[node.inputs[earlier].index].width;
    }
    const ValueInfo& part = graph_.values[node.inputs[slot].index];
    const ValueInfo& whole = graph_.values[node.output.index];
    const bool ends_well = part.width == padded(part.width) || slot + 1 == count_of(node.inputs);
    const bool fits = part.type == whole.type && column == padded(column) && ends_well;
    return fits ? std::optional(column) : std::nullopt;
  }

  void move_into(int parent, int buffer, Index first_column) {
    Lifetimes::Buffer& part = result_.buffers[buffer];
    Lifetimes::Buffer& whole = root(parent);
    whole.first = std::min(whole.first, part.first);
    whole.last = std::max(whole.last, part.last);
    whole.is_whole = whole.is_whole || part.is_whole;
    part.parent = parent;
    part.first_column = first_column;
  }

  void visit_output(int index) {
    const NodeInfo& node = graph_.nodes[index];
    if (node.is_alias) {
      result_.of_value[node.output.index] = result_.of_value[node.inputs.front().index];
      return;
    }
    const ValueInfo& value = graph_.values[node.output.index];
    const int output = new_buffer(value, value.looked_up ? 0 : index, value.pinned ? end_of_step() : index);
    result_.buffers[output].is_whole = value.looked_up;
    result_.of_value[node.output.index] = output;
    for (int slot = 0; slot < count_of(node.inputs); ++slot) {
      const int input = result_.of_value[node.inputs[slot].index];
      if (const auto column = column_within(node, slot); column && result_.buffers[input].parent < 0) {
        move_into(output, input, *column);
      }
    }
  }

  void visit_forward(int index) {
    const NodeInfo& node = graph_.nodes[index];
    if (node.output.exists()) {
      visit_output(index);
    }
    for (const Value input : node.inputs) {
      extend(result_.of_value[input.index], index);
    }
    for (const int kept : node.kept_inputs) {
      extend(result_.of_value[node.inputs[kept].index], after_side_work(index));
    }
    if (node.keeps_output) {
      extend(result_.of_value[node.output.index], after_side_work(index));
    }
    for (const ScratchInfo& scratch : node.scratch) {
      const int first =
          scratch.lifetime == Lifetime::backward && graph_.has_backward ? backward_of(index) : index;
      const int last = scratch.lifetime == Lifetime::forward ? index : after_side_work(index);
      result_.of_scratch[index].push_back(new_buffer({scratch.width, scratch.type, node.space, first, last}));
    }
  }

  // Sharing is safe unless somebody adds to the buffer while this node may still be reading it.
  bool can_share_gradient(int index, Value input) const {
    std::ptrdiff_t writers = 0;
    for (int other = std::max(0, index - kSideWorkLag); other <= index; ++other) {
      writers += std::count(graph_.nodes[other].inputs.begin(), graph_.nodes[other].inputs.end(), input);
    }
    const ValueInfo& output = graph_.values[graph_.nodes[index].output.index];
    return writers == 1 && !output.pinned && output.type == graph_.values[input.index].type;
  }

  void visit_backward(int index) {
    const NodeInfo& node = graph_.nodes[index];
    int output_gradient = -1;
    if (node.output.exists()) {
      output_gradient = result_.of_gradient[node.output.index];
      ensure(output_gradient >= 0, "layer '{}' feeds no loss", node.name);
      const ValueInfo& output = graph_.values[node.output.index];
      extend(output_gradient, output.pinned || output.looked_up ? end_of_step() : after_side_work(index));
      root(output_gradient).is_whole = root(output_gradient).is_whole || output.looked_up;
    }
    for (int slot = 0; slot < count_of(node.inputs); ++slot) {
      const Value input = node.inputs[slot];
      const ValueInfo& value = graph_.values[input.index];
      int& gradient = result_.of_gradient[input.index];
      result_.accumulates[index].push_back(gradient >= 0);
      if (gradient < 0 && value.is_matrix()) {
        gradient = place_gradient(index, slot, output_gradient);
      }
      extend(gradient, backward_of(index));
    }
  }

  // For an input whose gradient this node is the first to write.
  int place_gradient(int index, int slot, int output_gradient) {
    const NodeInfo& node = graph_.nodes[index];
    if (slot == node.passes_gradient && can_share_gradient(index, node.inputs[slot])) {
      return output_gradient;
    }
    const int gradient =
        new_buffer(graph_.values[node.inputs[slot].index], backward_of(index), backward_of(index));
    if (const auto column = column_within(node, slot); column && !graph_.values[node.output.index].pinned) {
      move_into(output_gradient, gradient, *column);
    }
    return gradient;
  }

  const GraphData& graph_;
  int nodes_;
  Lifetimes result_;
};

}  // namespace

int Lifetimes::root_of(int buffer) const {
  while (buffers[buffer].parent >= 0) {
    buffer = buffers[buffer].parent;
  }
  return buffer;
}

Lifetimes find_lifetimes(const GraphData& graph) {
  return Analysis(graph).run();
}

}  // namespace shoal
