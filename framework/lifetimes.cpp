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
    for (int node = 0; node < nodes_; ++node) {
      visit_forward(node);
    }
    for (int node = nodes_ - 1; node >= 0; --node) {
      visit_backward(node);
    }
    return std::move(result_);
  }

 private:
  int end_of_step() const { return 2 * nodes_; }
  int backward_of(int node) const { return 2 * nodes_ - 1 - node; }
  int after_side_work(int node) const { return backward_of(node) + kSideWorkLag; }

  int new_buffer(Index width, DType type, int first, int last) {
    result_.buffers.push_back({width, type, first, last});
    return static_cast<int>(result_.buffers.size()) - 1;
  }

  void extend(int buffer, int moment) {
    if (buffer >= 0) {
      result_.buffers[buffer].last = std::max(result_.buffers[buffer].last, moment);
    }
  }

  void visit_forward(int index) {
    const NodeInfo& node = graph_.nodes[index];
    if (node.output.exists()) {
      const ValueInfo& value = graph_.values[node.output.index];
      result_.of_value[node.output.index] = new_buffer(value.width, value.type, value.looked_up ? 0 : index,
                                                       value.pinned ? end_of_step() : index);
    }
    for (const Value input : node.inputs) {
      extend(result_.of_value[input.index], index);
    }
    for (const Value kept : node.kept) {
      extend(result_.of_value[kept.index], after_side_work(index));
    }
    for (const ScratchInfo& scratch : node.scratch) {
      const int first = scratch.lifetime == Lifetime::backward ? backward_of(index) : index;
      const int last = scratch.lifetime == Lifetime::forward ? index : after_side_work(index);
      result_.of_scratch[index].push_back(new_buffer(scratch.width, scratch.type, first, last));
    }
  }

  // Sharing is safe unless somebody adds to the buffer while this node may still be reading it.
  bool can_share_gradient(int index, Value input) const {
    std::ptrdiff_t writers = 0;
    for (int other = std::max(0, index - kSideWorkLag); other <= index; ++other) {
      writers += std::count(graph_.nodes[other].inputs.begin(), graph_.nodes[other].inputs.end(), input);
    }
    return writers == 1 && !graph_.values[graph_.nodes[index].output.index].pinned;
  }

  void visit_backward(int index) {
    const NodeInfo& node = graph_.nodes[index];
    int output_gradient = -1;
    if (node.output.exists()) {
      output_gradient = result_.of_gradient[node.output.index];
      ensure(output_gradient >= 0, "layer '{}' feeds no loss", node.name);
      const ValueInfo& output = graph_.values[node.output.index];
      extend(output_gradient, output.pinned || output.looked_up ? end_of_step() : after_side_work(index));
    }
    for (int slot = 0; slot < count_of(node.inputs); ++slot) {
      const Value input = node.inputs[slot];
      const ValueInfo& value = graph_.values[input.index];
      int& gradient = result_.of_gradient[input.index];
      result_.accumulates[index].push_back(gradient >= 0);
      if (gradient >= 0 || value.is_field()) {
        continue;
      }
      const bool shares = slot == node.passes_gradient && can_share_gradient(index, input);
      gradient = shares ? output_gradient
                        : new_buffer(value.width, value.type, backward_of(index), backward_of(index));
    }
  }

  const GraphData& graph_;
  int nodes_;
  Lifetimes result_;
};

}  // namespace

std::vector<BufferNeed> Lifetimes::needs(Index tokens) const {
  std::vector<BufferNeed> result;
  result.reserve(buffers.size());
  for (const Buffer& buffer : buffers) {
    result.push_back({tokens * padded(buffer.width) * size_of(buffer.type), buffer.first, buffer.last});
  }
  return result;
}

Lifetimes find_lifetimes(const GraphData& graph) {
  return Analysis(graph).run();
}

}  // namespace shoal
