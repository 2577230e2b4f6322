// Layers on given tensors, with no job around them.
#pragma once

#include "shoal/framework/tensor_buffer.h"
#include "shoal/layers/moe/moe.h"
#include "shoal/layers/sequence/stu.h"

namespace shoal {

// A batch that has only a shape.
class JaggedBatch {
 public:
  // `targets` may be empty.
  JaggedBatch(Device& device, const std::vector<Index>& lengths, const std::vector<Index>& targets = {},
              Index padding = 0);

  const Batch& batch() const { return batch_; }
  const Jagged& jagged() const { return batch_.jagged; }

 private:
  Array<std::int32_t> offsets_, targets_;
  Array<std::int64_t> tags_;
  Array<StepFacts> facts_;
  Batch batch_;
};

// Layers on one rank, between an input and a gradient that the caller writes.
class LayerRig {
 public:
  using AddLayers = std::function<Value(Graph& graph, Value x)>;

  LayerRig(Device& device, const JaggedBatch& batch, Index width, DType type, bool tuned,
           const AddLayers& add_layers);

  void run();

  Graph& graph() { return graph_; }
  Mixtures& mixtures() { return mixtures_; }
  Tensor x() const { return graph_.value(x_); }
  Tensor dy() const { return dy_.view(); }
  Tensor y() const { return graph_.value(y_); }
  Tensor dx() const { return graph_.gradient(x_); }

 private:
  std::unique_ptr<Communicator> alone_;
  Mixtures mixtures_;
  Graph graph_;
  TensorBuffer dy_;
  Value x_, y_;
};

// Blocks named l0, l1 and so on.
class StuStack : public LayerRig {
 public:
  StuStack(Device& device, const JaggedBatch& batch, Index width, Index blocks, const StuConfig& config,
           DType type, bool tuned);
};

// One mixture named moe.
class MoeRig : public LayerRig {
 public:
  MoeRig(Device& device, const JaggedBatch& batch, Index width, const MoeConfig& config, DType type,
         bool tuned);

  // The output, and the gradients of the input and of every parameter.
  std::vector<Tensor> results();
};

}  // namespace shoal
