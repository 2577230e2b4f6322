// What a layer is, and what it sees of its graph.
#pragma once

#include <functional>
#include <string_view>

#include "shoal/framework/draws.h"
#include "shoal/framework/error.h"
#include "shoal/framework/graph_data.h"
#include "shoal/framework/links.h"
#include "shoal/framework/parameters.h"

namespace shoal {

class Graph;

// A layer's own matrix with the rows of its first input, planned with the graph's other buffers.
struct Scratch {
  int index = -1;
};

// A place in the graph that draws random numbers.
struct DrawSite {
  std::string name;
  RandomKey key;
};

// Given to a layer's constructor, to check its inputs and to declare what it needs.
class Setup {
 public:
  Setup(Graph& graph, int node, std::string where) : graph_(graph), node_(node), where_(std::move(where)) {}

  Graph& graph() const { return graph_; }

  // Refuses the job, naming the layer and its place in the file.
  template <class... Args>
  void require(bool condition, fmt::format_string<Args...> format, Args&&... args) const {
    if (!condition) {
      refuse("{}: {}", where_, fmt::format(format, std::forward<Args>(args)...));
    }
  }

  void warn(std::string_view warning);

  int input_count() const;
  void expect_inputs(int count) const;
  Value input(int input) const { return node().inputs.at(input); }
  const std::string& input_name(int input) const;
  // For a layer that takes each row by itself. The rows of its inputs may then be the entries of a list, if
  // they all are. Any other layer's must be tokens.
  void works_on_any_rows() { space_ = node().space; }
  // For a layer that works within each sequence of any view. The graph then checks each batch's outline.
  void works_on_sequences();
  // Of an input that must be a matrix or a field of numbers, and have these rows if they are given.
  Index input_width(int input, std::optional<RowSpace> space = {}) const;
  // Of all inputs, which must agree.
  Index common_input_width() const;
  const ValueInfo& input_info(int input) const;
  bool input_is(int input, Field::Kind kind) const;
  // The schema's number of an input that must be a field of that kind, or of a field that the layer reads
  // itself.
  int id_field(int input) const;
  int bag_field(int input) const;
  // One number for each token. A feature may have any role.
  int number_field(int input, Field::Role role) const;
  int field_named(std::string_view name) const;

  // In the compute type and with the rows of the inputs, unless others are given.
  void output(Index width, std::optional<DType> type = {}, std::optional<RowSpace> space = {});
  void output_is_never_negative();
  // fp32 if any input is.
  DType widest_input_type() const;
  // Lets each input, and its gradient, live within the output, which has them side by side.
  void joins_inputs() { node().joins_inputs = true; }
  // For a layer whose backward leaves no work running beside the next. Its buffers are then free sooner.
  void has_no_side_work() { node().has_side_work = false; }
  void costs(const Cost& cost) { node().cost = cost; }
  void takes(const Extras& extras) { node().extras = extras; }
  void sums_each_step(Index bytes) { node().summed_each_step = bytes; }
  // For a layer that can run on a share of some columns. Its passes then take all widths from their tensors.
  void splits(Labels labels) { node().labels = std::move(labels); }
  void output_has_sections();
  // Lets an export list the node by itself. The keys are lines of TOML.
  void spelled_as(std::string_view type, std::string_view keys = {});
  Index tensor_ranks() const;
  Index expert_ranks() const;
  // At most one layer does.
  void assembles(const Assembly& assembly);
  // Has `Batch::drawn_targets` hold at least so many.
  void draws_targets(Index count);
  // Backward may read only what is kept.
  void keep_input(int input);
  void keep_output();
  // Lets the input's gradient share the output's buffer; `Pass::pass_gradient` then copies only if need be.
  void passes_gradient_to(int input);

  Parameter& parameter(std::string_view name, std::vector<Index> shape, Initializer initializer);
  // Numbers that are saved but not trained. The layer must keep them the same on every rank.
  const Parameter& statistic(std::string_view name, std::vector<Index> shape, Initializer initializer = {});
  // In the compute type, unless another is given.
  Scratch scratch(Index width, Lifetime lifetime, std::optional<DType> type = {});
  // The same, of which a node that is split gets its share.
  Scratch split_scratch(Index width, Lifetime lifetime, std::optional<DType> type = {});
  DrawSite draw_site(std::string_view name) const;
  const std::string& name() const { return node().name; }

 private:
  NodeInfo& node() const;
  Parameter describe(std::string_view name, std::vector<Index> shape, Initializer initializer) const;
  std::string describe(RowSpace space) const;

  Graph& graph_;
  int node_;
  std::string where_;
  RowSpace space_;
};

// Given to a layer's forward and backward.
class Pass {
 public:
  Pass(const Graph& graph, int node, bool backward) : graph_(graph), node_(node), backward_(backward) {}

  Device& device() const;
  // One micro-batch, in the view of the first input or in another.
  const Batch& batch() const { return batch(node().space.view); }
  const Batch& batch(View view) const;
  const BatchSlice& slice() const;
  const Jagged& jagged() const { return batch().jagged; }
  Index tokens() const { return jagged().tokens; }
  // Of all micro-batches, in the view of the first input.
  const Batch& whole_batch() const;
  bool is_first_micro_batch() const;
  bool training() const;
  // Micro-batches that are between their forward and their backward together have different slots.
  Index slot() const;
  // Along the tensor axis. Of an output that the ranks each make a term of, the first adds the addends.
  const TensorSplit& split() const { return node().split; }
  bool adds_addends() const { return !node().makes_term || split().coordinate == 0; }
  Links& links() const;
  // False if the job asks for the reference kernels.
  bool tuned() const;

  Tensor input(int input) const;
  Tensor output() const;
  Tensor scratch(Scratch scratch) const;
  Tensor output_grad() const;
  // One value may be several inputs, so write their gradients in input order.
  GradTensor grad(int input) const;
  // False for a column of the data, whose gradient a layer may leave unwritten.
  bool needs_grad(int input) const;
  void pass_gradient(int input) const;

  Tensor weight(const Parameter& parameter) const;    // In the compute type.
  Tensor master(const Parameter& parameter) const;    // In fp32.
  Tensor gradient(const Parameter& parameter) const;  // In fp32; add to it.
  // The same, for a parameter that may have been marked as overwritten.
  GradTensor grad(const Parameter& parameter) const;
  Tensor statistic(const Parameter& statistic) const;

  TokenDraws draws(const DrawSite& site) const;
  // Keeps everything outside training.
  Dropout dropout(const DrawSite& site, float rate) const;

  // On the device: this rank's part of the loss, to add to.
  double* loss() const;

  // Runs work that writes only parameter gradients or the loss beside the rest of backward.
  void beside(const std::function<void()>& work) const;

 private:
  const NodeInfo& node() const;
  Tensor value(Value value, bool is_kept) const;

  const Graph& graph_;
  int node_;
  bool backward_;
};

// What a layer keeps by itself from forward to backward, once for each slot.
template <class T>
class BySlot {
 public:
  // The arguments construct one, if the slot is new.
  template <class... Args>
  T& of(const Pass& pass, Args&&... args) {
    while (count_of(slots_) <= pass.slot()) {
      slots_.emplace_back(args...);
    }
    return slots_[pass.slot()];
  }

  const T& operator[](const Pass& pass) const { return slots_[pass.slot()]; }
  T& operator[](const Pass& pass) { return slots_[pass.slot()]; }

 private:
  std::deque<T> slots_;
};

// A layer's constructor takes a Setup. Its passes may be recorded and replayed, so they change nothing on
// the host, and must cope with no rows and with rows of padding. A loss has no output, and finds its
// value in backward, in the same sweep as its gradient.
class Layer {
 public:
  Layer() = default;
  Layer(const Layer&) = delete;
  Layer& operator=(const Layer&) = delete;
  virtual ~Layer() = default;

  // Called once before the passes, if the layer is this rank's.
  virtual void localize(const TensorSplit& /*split*/) {}
  virtual void forward(const Pass& pass) = 0;
  virtual void backward(const Pass& pass) = 0;
};

}  // namespace shoal
