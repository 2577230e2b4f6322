#pragma once

#include <array>
#include <map>
#include <memory>
#include <typeindex>

#include "shoal/framework/arena_plan.h"
#include "shoal/framework/job_mesh.h"
#include "shoal/framework/layer.h"

namespace shoal {

struct GraphSettings {
  RandomKey seed;
  DType compute_type = DType::f32;
  bool tuned = true;
  MeshKeys keys;
  ProcessMesh mesh = keys.mesh_of(1);
  int rank = 0;
  bool trains = true;  // Otherwise there are no gradients, and nothing is kept for them.

  StateShares state_shares() const {
    const Index ranks = mesh.shape()[kDataAxis];
    return keys.shards_optimizer ? StateShares{ranks, ranks / keys.expert} : StateShares{};
  }
};

// All layers of a job, and one rank's share of their work, parameters and buffers. Add layers, `finish`, and
// then for each batch `bind`, and for each pass over a chunk `select` and `forward` or `backward`.
class Graph {
 public:
  Graph(Device& device, BatchSchema schema, GraphSettings settings);

  // Constructs L(setup, args...) as a new last node, and returns its output. `where` starts its messages.
  template <class L, class... Args>
  Value add(const std::string& name, std::vector<Value> inputs, const std::string& where, Args&&... args) {
    Setup setup(*this, open_node(name, std::move(inputs), where), where);
    layers_.push_back(std::make_unique<L>(setup, std::forward<Args>(args)...));
    return data_.nodes.back().output;
  }

  // About what is allowed, but is likely a mistake.
  void warn(std::string_view where, std::string_view warning);
  // Keeps a value and its gradient readable after the step.
  void pin(Value value) { data_.values[value.index].pinned = true; }
  // For a value that the tables write before `forward`, and whose gradient they read after `backward`.
  void leave_to_tables(Value value) { data_.values[value.index].looked_up = true; }
  // With every node on its stage's mesh. It allocates nothing.
  GraphData distributed() const;
  void finish();

  // Things that layers share and this library does not know, such as the embedding tables.
  template <class T>
  void provide(T& service) {
    services_[typeid(T)] = &service;
  }
  template <class T>
  T& service() const {
    return *static_cast<T*>(services_.at(typeid(T)));
  }

  // Makes a draw site read `rows` in place of its random numbers.
  void record_draws(const std::string& site, const Tensor& rows) { recorded_[site] = rows; }

  // Host work, which may allocate. The batch must outlive the passes. A lone micro-batch needs no `select`.
  // See `ArenaPlan` for `in_flight`, which a graph that is not cut may leave out.
  void bind(const Batch& batch, bool training, std::span<const Index> in_flight = {});
  // Each chunk takes them in order. Parameter gradients and the loss start afresh with the first.
  void select(Index micro_batch);
  void forward(int chunk = 0);
  // `node_done` is called after each node has queued its work.
  void backward(int chunk = 0, const std::function<void(int node)>& node_done = {});
  // Makes the current stream wait for every parameter gradient that has been queued.
  void await_parameter_gradients() const;

  Device& device() const { return device_; }
  const BatchSchema& schema() const { return schema_; }
  const GraphSettings& settings() const { return settings_; }
  Index tensor_ranks() const { return settings_.mesh.shape()[kTensorAxis]; }
  // As the layers have declared it, which is the same on every rank.
  const GraphData& data() const { return data_; }
  const GraphData& local() const { return local_; }
  const ValueInfo& info(Value value) const { return data_.values[value.index]; }
  Value find(std::string_view name) const;
  // The most tokens that a sample has in a view, and how many of them are contextual.
  Index longest_sequence(View view) const;
  Index contextual(View view) const { return view == View::assembled ? assembly().contextual : 0; }
  Assembly assembly() const { return data_.assembly.value_or(Assembly{}); }
  ParameterStore& parameters() { return parameters_; }
  const ParameterStore& parameters() const { return parameters_; }
  // What layers keep from step to step, but do not train.
  ParameterStore& statistics() { return statistics_; }

  // These and the tensors are of the selected micro-batch.
  const Batch& batch(View view = View::events) const { return *batch_->in(view); }
  const BatchSlice& slice(View view = View::events) const {
    return whole_batch_->in(view)->slices[micro_batch_];
  }
  bool training() const { return training_; }
  TokenDraws draws(const DrawSite& site, const Batch& batch) const;
  Tensor value(Value value) const { return buffer(lifetimes().of_value[value.index]); }
  Tensor gradient(Value value) const { return buffer(lifetimes().of_gradient[value.index]); }
  // A loss's pinned input, whole, on the last stage.
  Tensor pinned(Value value) const;
  // Of all micro-batches, for a value that is left to the tables.
  const Batch& whole_batch() const { return *whole_batch_; }
  Tensor whole_value(Value value) const { return whole_buffer(lifetimes().of_value[value.index]); }
  Tensor whole_gradient(Value value) const { return whole_buffer(lifetimes().of_gradient[value.index]); }
  double* loss() const { return loss_.data(); }

  // Fills every buffer with NaN, to show that no layer reads what it has not written.
  void poison_buffers() { arena_.fill_bytes(0xff); }

 private:
  friend class Setup;
  friend class Pass;

  static Stream side_stream(int node);
  int open_node(const std::string& name, std::vector<Value> inputs, const std::string& where);
  const Lifetimes& lifetimes() const { return arena_plan_.lifetimes(); }
  Extent nodes_of(int chunk) const;
  Tensor rows_of(int buffer, Index first, Index count) const;
  Tensor buffer(int index) const;
  Tensor whole_buffer(int index) const;
  void convert_numbers() const;
  void check_outlines(const Batch& batch) const;

  Device& device_;
  BatchSchema schema_;
  GraphSettings settings_;
  GraphData data_;
  GraphData local_;
  std::vector<std::unique_ptr<Layer>> layers_;  // The declared ones, and then those of the links.
  ParameterStore parameters_;
  ParameterStore statistics_;
  std::map<std::type_index, void*> services_;
  std::map<std::string, Tensor> recorded_;

  ArenaPlan arena_plan_;
  Array<std::byte> arena_;
  Array<double> loss_;
  const Batch* whole_batch_ = nullptr;
  const Batch* batch_ = nullptr;
  Index micro_batch_ = 0;
  std::array<Batch, kViews> cut_batches_;
  Array<std::int32_t> cut_offsets_;
  bool training_ = false;
};

}  // namespace shoal
