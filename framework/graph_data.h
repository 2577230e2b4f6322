// A graph as plain data, for passes to read.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "shoal/framework/placement.h"

namespace shoal {

// An edge of the graph: a matrix, or a field of the batch.
struct Value {
  int index = -1;

  bool exists() const { return index >= 0; }
  bool operator==(const Value&) const = default;
};

// What a matrix has a row for: each token, or each entry of one field's bags.
struct RowSpace {
  int bag_field = -1;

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
};

// Nodes are in an order in which each comes after those that it reads.
struct GraphData {
  std::vector<ValueInfo> values;
  std::vector<NodeInfo> nodes;
  std::vector<std::string> warnings;  // About what is allowed, but is likely a mistake.
};

}  // namespace shoal
