// One layer in a graph of its own, between given inputs and a given gradient of its output.
#pragma once

#include <deque>

#include "shoal/engine/extension.h"
#include "shoal/framework/batch_builder.h"
#include "shoal/framework/graph_loader.h"

namespace shoal {

using AddLayer = std::function<Value(LayerSpec&)>;

// On the host, and without rows of padding.
struct NamedMatrix {
  std::string name;  // For a report: "input 0".
  Index cols = 0;
  std::vector<float> values;
};

class LoneLayer {
 public:
  struct Conditions {
    std::vector<Index> lengths;  // Of the sequences.
    DType type = DType::f32;
    bool pads = false;
    Index micro_batches = 1;
    // Has another layer write each input's gradient first. `Outcome` leaves that part out.
    bool shares_inputs = false;
  };

  struct Outcome {
    double loss = 0;  // The product of the output and its gradient.
    NamedMatrix output;
    std::vector<NamedMatrix> gradients;  // As in `variables`.
    // The same, of the rows of padding, and of the inputs alone.
    NamedMatrix padding_output;
    std::vector<NamedMatrix> padding_gradients;
  };

  // Inputs, parameters and the output's gradient are random, and the same under all conditions.
  LoneLayer(Device& device, const AddLayer& add_layer, const LayerExample& example, Conditions conditions);

  // The inputs, and then the parameters.
  std::vector<NamedMatrix> variables() const;
  void assign(Index variable, const std::vector<float>& values);
  // Forward and backward, on buffers that are full of NaN.
  Outcome run();
  bool reads_sequences() const;

  // What the host gives to a value or to its gradient, and what it gets of the other.
  struct Port {
    Index width = 0;
    std::vector<float> given, taken;
  };

 private:
  const Batch& build_batch();
  Port& add_port(std::deque<Port>& ports, std::string_view purpose, Index width, bool is_gradient);
  std::pair<NamedMatrix, NamedMatrix> cut_off_padding(const std::string& name, const Port& port) const;

  Conditions conditions_;
  Index tokens_;  // Without padding.
  Graph graph_;
  BatchBuilder builder_;
  const Batch& batch_;
  std::deque<Port> inputs_, readers_;  // The last reader is the output's.
};

}  // namespace shoal
