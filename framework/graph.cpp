#include "shoal/framework/graph.h"

#include <algorithm>

namespace shoal {

Graph::Graph(Device& device, BatchSchema schema, GraphSettings settings)
    : device_(device),
      schema_(std::move(schema)),
      settings_(std::move(settings)),
      parameters_(device, settings_.compute_type),
      arena_(device),
      loss_(device, 1) {
  ensure(device.is_cuda() || settings_.compute_type == DType::f32, "a CPU computes in fp32");
  std::vector<Placement> by_sample(settings_.mesh.ndim(), Placement::replicate());
  by_sample[settings_.mesh.axis(kDataAxis)] = Placement::shard(0);
  for (int field = 0; field < count_of(schema_.fields); ++field) {
    data_.values.push_back(
        {schema_.fields[field].name, 1, DType::i64, Distribution(settings_.mesh, by_sample, 2), field});
  }
}

int Graph::open_node(const std::string& name, std::vector<Value> inputs, const std::string& where) {
  require(!inputs.empty(), "{}: a layer needs an input", where);
  const bool taken = std::any_of(data_.nodes.begin(), data_.nodes.end(),
                                 [&](const NodeInfo& node) { return node.name == name; });
  ensure(!taken, "{}: the name '{}' is taken", where, name);
  data_.nodes.push_back({name, std::move(inputs)});
  return static_cast<int>(data_.nodes.size()) - 1;
}

Value Graph::find(std::string_view name) const {
  for (int index = 0; index < count_of(data_.values); ++index) {
    if (data_.values[index].name == name) {
      return {index};
    }
  }
  return {};
}

void Graph::finish() {
  lifetimes_ = find_lifetimes(data_);
  plan_ = plan_buffers(lifetimes_.needs(0));
  parameters_.initialize(settings_.seed);
}

void Graph::bind(const Batch& batch, bool training) {
  batch_ = &batch;
  training_ = training;
  if (batch.jagged.tokens > planned_tokens_) {
    planned_tokens_ = batch.jagged.tokens + batch.jagged.tokens / 8;
    plan_ = plan_buffers(lifetimes_.needs(planned_tokens_));
    // Always a new arena: releasing the old one is what retires recordings made under the old plan.
    arena_ = Array<std::byte>(device_);
    arena_.resize(plan_.total_bytes);
  }
}

Tensor Graph::buffer(int index) const {
  const Lifetimes::Buffer& buffer = lifetimes_.buffers.at(index);
  return {arena_.data() + plan_.offsets[index], batch_->jagged.tokens, buffer.width, padded(buffer.width),
          buffer.type};
}

TokenDraws Graph::draws(const DrawSite& site, const Batch& batch) const {
  const auto recorded = recorded_.find(site.name);
  return {site.key, batch.facts, batch.jagged.tags,
          recorded == recorded_.end() ? Tensor{} : recorded->second};
}

Stream Graph::side_stream(int node) {
  static_assert(kSideWorkLag == 1, "each node in flight needs a stream");
  return node % 2 == 0 ? Stream::weights_even : Stream::weights_odd;
}

void Graph::await_parameter_gradients() const {
  device_.join(Stream::weights_even);
  device_.join(Stream::weights_odd);
}

void Graph::forward() {
  if (training_) {
    device_.branch(side_stream(0), [&] {
      loss_.fill_bytes(0);
      parameters_.clear_gradients();
    });
  }
  for (int node = 0; node < count_of(layers_); ++node) {
    layers_[node]->forward(Pass(*this, node, false));
  }
}

void Graph::backward(const std::function<void(int node)>& node_done) {
  ensure(training_, "backward needs a training pass");
  await_parameter_gradients();
  for (int node = static_cast<int>(layers_.size()) - 1; node >= 0; --node) {
    device_.join(side_stream(node));
    layers_[node]->backward(Pass(*this, node, true));
    if (node_done) {
      node_done(node);
    }
  }
  await_parameter_gradients();
}

}  // namespace shoal
