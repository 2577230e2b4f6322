// A graph as plain data, for passes to read.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "shoal/framework/batch.h"
#include "shoal/framework/error.h"
#include "shoal/framework/parameter.h"
#include "shoal/framework/propagation.h"

namespace shoal {

// An edge of the graph: a matrix, or a field of the batch.
struct Value {
  int index = -1;

  bool exists() const { return index >= 0; }
  bool operator==(const Value&) const = default;
};

// What a matrix has a row for: each token of a view, or each entry of one field's bags.
struct RowSpace {
  int bag_field = -1;
  View view = View::events;

  bool is_tokens() const { return bag_field < 0; }
  bool operator==(const RowSpace&) const = default;
};

Extent rows_in(const BatchSlice& slice, RowSpace space);
Index rows_in(const Batch& batch, Index micro_batch, RowSpace space);

// A distribution that an earlier pass has set.
template <class T>
const T& placed(const std::optional<T>& distribution) {
  if (!distribution) {
    fail("the graph's placements have not been propagated");
  }
  return *distribution;
}

// The tensor axis is the last of a stage's mesh.
inline Placement along_tensor(const Distribution& distribution) {
  return distribution.placements().back();
}

inline Placement along_tensor(const std::optional<Distribution>& distribution) {
  return along_tensor(placed(distribution));
}

// How the gradient of a value lies, once all its readers have added theirs.
constexpr Placement gradient_of(Placement value) {
  return value.is_partial() ? Placement::replicate() : value;
}

struct ValueInfo {
  std::string name;
  Index width = 0;
  DType type = DType::f32;
  RowSpace space;
  int field = -1;  // In the batch's schema, if it is one.

  bool pinned = false;     // Read after the step, so never overwritten in it.
  bool looked_up = false;  // Written before the first node, and its gradient is read after the last.
  bool converted = false;  // A field of numbers that is also needed as a matrix.

  bool never_negative = false;
  bool has_sections = false;  // See `Parameter::Dim`. Its pieces then cannot be joined.

  std::optional<Distribution> distribution;  // In a distributed graph.
  Value stand_in;                            // The copy that a pass has pinned in its place, if any.

  bool is_field() const { return field >= 0; }
  bool is_matrix() const { return !is_field() || converted; }
};

// When a layer's scratch matrix holds something.
enum class Lifetime : std::uint8_t {
  forward,
  backward,
  saved,  // From forward to backward.
};

struct ScratchInfo {
  Index width = 0;
  DType type = DType::f32;
  Lifetime lifetime = Lifetime::forward;
  bool is_split = false;  // If its node is.
};

// A node's products for one sample, by which samples are dealt to ranks and layers to stages.
struct Cost {
  double per_token = 0;
  double per_pair = 0;  // Of a token and one up to it.
  Index window = 0;     // Unless 0, no pair is further apart.

  double of(Index tokens) const {
    const auto length = static_cast<double>(tokens);
    const double reach = window > 0 ? static_cast<double>(std::min(window + 1, tokens)) : length;
    return per_token * length + per_pair * reach * (length - (reach - 1) / 2);
  }
};

// How View::assembled comes from the events: contextual tokens, the history, and a token for each candidate.
struct Assembly {
  Index contextual = 0;
  bool interleaves = false;  // Each event of the history is two tokens.

  Index length(Index history, Index candidates) const {
    return contextual + history * (interleaves ? 2 : 1) + candidates;
  }
};

// What a plan knows of a rank's work for a node.
struct NodeLoad {
  Index rows = 0;        // Of a micro-batch.
  Index batch_rows = 0;  // Of all micro-batches.
  Index samples = 0;     // Of a micro-batch, over all ranks.
  Index distinct = 0;    // The ids that the losses' table is asked for.
  bool on_gpu = false;
  TensorSplit split;
};

// What a layer takes beside the graph's buffers, its collectives and its `Cost`, for a plan to count.
struct Extras {
  std::function<Index(const NodeLoad&)> held_bytes;  // Optional.
  // The same for each micro-batch in flight, and for what only one node holds at a time.
  std::function<Index(const NodeLoad&)> saved_bytes, passing_bytes;
  Index products_per_pair = 0;  // Of a row and a sample of its micro-batch.
  // Optional: the bytes of its sums along the data axis, for a micro-batch of so many samples over all ranks.
  std::function<Index(Index samples)> summed_for;
  // What each pass sends along the expert axis, if the experts' load is even.
  double dispatched_per_row = 0;
  Index dispatched = 0;  // In forward alone.
  // In each pass of a node that is split, so many matrices are made whole along the tensor axis.
  struct Joined {
    Index count = 0;
    Placement from;
    Index width = 0;
    DType type = DType::f32;
  } joined;
};

// How a node may be split along the tensor axis. Each input's columns, the output's, and the dims of its
// parameters have a lower-case label as in an einsum, or are whole.
struct Labels {
  static constexpr char kWhole = Signature::kBroadcast;

  std::string inputs;  // Those past its end are whole.
  char output = kWhole;
  char preferred = kWhole;  // A weight's label that is split, unless an input or the job decides.
  int addend = -1;          // An input; see `Signature`.
  Signature::Linearity linearity = Signature::Linearity::none;

  char of_input(int input) const { return input < count_of(inputs) ? inputs[input] : kWhole; }
};

// What a reshard does along the tensor axis.
struct Conversion {
  Placement from, to;
  Placement gradient;  // As the readers of the result leave it.
  Index width = 0;     // Of the whole matrix.

  bool passes_gradient() const { return gradient == gradient_of(from); }
  bool operator==(const Conversion&) const = default;
};

struct NodeInfo {
  enum class Kind : std::uint8_t {
    layer,
    reshard,     // Only in a distributed graph.
    collective,  // Only in a rank's.
    send,        // To the next segment.
    receive,
  };

  std::string name;
  std::vector<Value> inputs;
  Value output;    // A loss has none.
  RowSpace space;  // Of its first input, and of its scratch.
  std::vector<ScratchInfo> scratch;
  std::vector<int> kept_inputs;  // Backward reads these.
  bool keeps_output = false;
  int passes_gradient = -1;   // An input whose gradient is exactly the output's.
  bool joins_inputs = false;  // Its output is its inputs side by side.
  bool has_side_work = true;
  bool reads_sequences = false;
  Cost cost;
  Extras extras;
  Index summed_each_step = 0;  // Bytes along the data axis, whatever the micro-batches.
  Labels labels;
  std::string spelling;  // The type and keys of a layer that is just this node, as TOML; or empty.

  Kind kind = Kind::layer;
  int layer = -1;  // Its number among the nodes as they were declared.
  Conversion conversion;
  std::optional<OperationDistribution> distribution;  // In a distributed graph.

  // In a rank's graph.
  int chunk = 0;
  TensorSplit split;
  bool makes_term = false;  // Its output is partial because it is split.
  bool is_alias = false;    // Its output is its input's memory.
};

// Nodes are in an order in which each comes after those that it reads.
struct GraphData {
  std::vector<ValueInfo> values;
  std::vector<NodeInfo> nodes;
  std::vector<Parameter> parameters;
  std::vector<Parameter> statistics;
  // What batches must bring.
  std::optional<Assembly> assembly;
  Index drawn_targets = 0;
  bool has_backward = true;

  std::vector<std::string> warnings;  // About what is allowed, but is likely a mistake.

  int chunks() const { return nodes.empty() ? 1 : nodes.back().chunk + 1; }
  bool has_layer(int layer) const;
  // For each value, or -1.
  std::vector<int> last_readers() const;
  // A plain matrix of the same shape.
  Value add_copy_of(Value value, std::string name, Distribution distribution);
  // A loss takes its pin along.
  void replace_input(NodeInfo& node, int input, Value value);
  // Of a send or a receive.
  Index message_bytes(const NodeInfo& node, Index rows) const;
  // Of all that a chunk's sends, or its receives, pass.
  Index message_bytes(NodeInfo::Kind kind, int chunk, const Batch& batch, Index micro_batch) const;
};

}  // namespace shoal
