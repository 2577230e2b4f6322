// A graph as plain data, for passes to read.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "shoal/framework/batch.h"
#include "shoal/framework/placement.h"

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

struct ValueInfo {
  std::string name;
  Index width = 0;
  DType type = DType::f32;
  Distribution distribution;
  RowSpace space;
  int field = -1;  // In the batch's schema, if it is one.

  bool pinned = false;     // Read after the step, so never overwritten in it.
  bool looked_up = false;  // Written before the first node, and its gradient is read after the last.
  bool converted = false;  // A field of numbers that is also needed as a matrix.

  bool never_negative = false;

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
};

// A node's products for one sample, by which samples are dealt to ranks.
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

struct NodeInfo {
  std::string name;
  std::vector<Value> inputs;
  Value output;    // A loss has none.
  RowSpace space;  // Of its first input, and of its scratch.
  std::vector<ScratchInfo> scratch;
  std::vector<Value> kept;    // Inputs and output that backward reads.
  int passes_gradient = -1;   // An input whose gradient is exactly the output's.
  bool joins_inputs = false;  // Its output is its inputs side by side.
  bool has_side_work = true;
  bool reads_sequences = false;
  Cost cost;
};

// Nodes are in an order in which each comes after those that it reads.
struct GraphData {
  std::vector<ValueInfo> values;
  std::vector<NodeInfo> nodes;
  // What batches must bring.
  std::optional<Assembly> assembly;
  Index drawn_targets = 0;

  std::vector<std::string> warnings;  // About what is allowed, but is likely a mistake.
};

}  // namespace shoal
