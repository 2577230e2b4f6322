#include "shoal/framework/graph.h"

#include <algorithm>

#include "shoal/framework/graph_passes.h"
#include "shoal/framework/link_layers.h"
#include "shoal/framework/micro_batch.h"
#include "shoal/framework/outline.h"
#include "shoal/framework/profiler.h"
#include "shoal/framework/reduce.h"

namespace shoal {

Graph::Graph(Device& device, BatchSchema schema, GraphSettings settings)
    : device_(device),
      schema_(std::move(schema)),
      settings_(std::move(settings)),
      parameters_(device, settings_.compute_type),
      statistics_(device, DType::f32),
      arena_(device),
      loss_(device, 1),
      cut_offsets_(device) {
  data_.has_backward = settings_.trains;
  for (int field = 0; field < count_of(schema_.fields); ++field) {
    const Field& column = schema_.fields[field];
    const DType type = column.kind == Field::Kind::numbers ? settings_.compute_type : DType::i64;
    data_.values.push_back({column.name, column.width, type, {}, field});
  }
}

int Graph::open_node(const std::string& name, std::vector<Value> inputs, const std::string& where) {
  require(!inputs.empty(), "{}: a layer needs an input", where);
  const bool taken = std::any_of(data_.nodes.begin(), data_.nodes.end(),
                                 [&](const NodeInfo& node) { return node.name == name; });
  ensure(!taken, "{}: the name '{}' is taken", where, name);
  const RowSpace space = info(inputs.front()).space;
  const auto number = static_cast<int>(data_.nodes.size());
  data_.nodes.push_back({.name = name, .inputs = std::move(inputs), .space = space, .layer = number});
  return number;
}

void Graph::warn(std::string_view where, std::string_view warning) {
  std::vector<std::string>& warnings = data_.warnings;
  // The blocks of one layer would each say it.
  if (std::string text = fmt::format("{}: {}", where, warning); std::ranges::count(warnings, text) == 0) {
    warnings.push_back(std::move(text));
  }
}

Value Graph::find(std::string_view name) const {
  for (int index = 0; index < count_of(data_.values); ++index) {
    if (data_.values[index].name == name) {
      return {index};
    }
  }
  return {};
}

GraphData Graph::distributed() const {
  GraphData graph = data_;
  graph.parameters.assign(parameters_.all().begin(), parameters_.all().end());
  graph.statistics.assign(statistics_.all().begin(), statistics_.all().end());
  const ProcessMesh& mesh = settings_.mesh;
  graph = propagate_placements(std::move(graph), mesh.sub_meshes(kPipelineAxis).front(), settings_.keys);
  return cut_into_stages(std::move(graph), mesh, settings_.keys,
                         {longest_sequence(View::events), longest_sequence(View::assembled),
                          longest_sequence(View::candidates)});
}

void Graph::finish() {
  ensure(device_.is_cuda() || settings_.compute_type == DType::f32, "a CPU computes in fp32");
  local_ = dist_to_dense(distributed(), settings_.rank);
  for (NodeInfo& node : local_.nodes) {
    if (node.kind != NodeInfo::Kind::layer) {
      node.layer = static_cast<int>(layers_.size());
      layers_.push_back(make_link_layer(node));
    }
    layers_[node.layer]->localize(node.split);
  }
  arena_plan_ = ArenaPlan(local_);
  parameters_.place(local_.parameters);
  statistics_.place(local_.statistics);
  settings_.trains ? parameters_.initialize(settings_.seed, settings_.state_shares())
                   : parameters_.allocate();
  statistics_.initialize(settings_.seed);
}

Index Graph::longest_sequence(View view) const {
  const Index candidates = schema_.most_candidates;
  if (view == View::assembled) {
    return assembly().length(schema_.longest_sequence - candidates, candidates);
  }
  return view == View::events ? schema_.longest_sequence : candidates;
}

// The first layer that would be misled in each view is the one to name.
void Graph::check_outlines(const Batch& batch) const {
  for (const View view : {View::events, View::assembled}) {
    const auto reader = std::ranges::find_if(
        data_.nodes, [&](const NodeInfo& node) { return node.reads_sequences && node.space.view == view; });
    if (reader != data_.nodes.end()) {
      require_sound_outline(batch.in(view)->outline, batch.in(view)->jagged, contextual(view), reader->name);
    }
  }
}

void Graph::bind(const Batch& batch, bool training, std::span<const Index> in_flight) {
  ensure(settings_.trains || !training, "this graph has no backward pass");
  check_outlines(batch);
  whole_batch_ = batch_ = &batch;
  micro_batch_ = 0;
  training_ = training;
  const bool has_micro_batches = batch.slices.size() > 1;
  cut_offsets_.resize(has_micro_batches ? Index{kViews} * (batch.jagged.samples + 1) : 0);

  if (arena_plan_.make_room(batch, in_flight)) {
    // Always a new arena: releasing the old one is what retires recordings made under the old plan.
    arena_ = Array<std::byte>(device_);
    arena_.resize(arena_plan_.bytes());
  }
}

void Graph::select(Index micro_batch) {
  micro_batch_ = micro_batch;
  if (whole_batch_->slices.size() == 1) {
    return;
  }
  const auto cut = [&](View view) -> Batch* {
    const auto number = static_cast<Index>(view);
    if (whole_batch_->in(view) == nullptr) {
      return nullptr;
    }
    cut_batches_[number] = cut_micro_batch(device_, *whole_batch_->in(view), schema_, slice(view),
                                           cut_offsets_.data() + number * (whole_batch_->jagged.samples + 1));
    return &cut_batches_[number];
  };
  batch_ = cut(View::events);
  cut_batches_.front().assembled = cut(View::assembled);
  cut_batches_.front().candidates = cut(View::candidates);
}

Tensor Graph::rows_of(int buffer, Index first, Index count) const {
  const Lifetimes::Buffer& shape = lifetimes().buffers.at(buffer);
  if (shape.parent >= 0) {
    return rows_of(shape.parent, first, count).columns(shape.first_column, shape.width);
  }
  const Tensor start{arena_.data() + arena_plan_.offset(buffer, micro_batch_), count, shape.width,
                     padded(shape.width), shape.type};
  return start.slice(shape.is_whole ? first : 0, count);
}

Tensor Graph::buffer(int index) const {
  const RowSpace space = lifetimes().buffers.at(index).space;
  const Extent rows = rows_in(slice(space.view), space);
  return rows_of(index, rows.begin, rows.size());
}

Tensor Graph::whole_buffer(int index) const {
  return rows_of(index, 0, rows_in(whole_batch_->slices.back(), lifetimes().buffers.at(index).space).end);
}

Tensor Graph::pinned(Value value) const {
  const Value stand_in = local_.values[value.index].stand_in;
  return stand_in.exists() ? pinned(stand_in) : this->value(value);
}

void Graph::convert_numbers() const {
  for (int field = 0; field < count_of(schema_.fields); ++field) {
    if (const ValueInfo& info = local_.values[field]; info.converted) {
      // A Tensor has no read-only kind.
      auto* numbers = const_cast<float*>(batch_->numbers[field]);
      copy_tensor(device_, {numbers, batch_->jagged.tokens, info.width, info.width}, {value({field})});
    }
  }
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

Extent Graph::nodes_of(int chunk) const {
  const auto nodes = std::ranges::equal_range(local_.nodes, chunk, {}, &NodeInfo::chunk);
  return {nodes.begin() - local_.nodes.begin(), nodes.end() - local_.nodes.begin()};
}

void Graph::forward(int chunk) {
  if (training_ && micro_batch_ == 0 && chunk == 0) {
    device_.branch(side_stream(0), [&] {
      loss_.fill_bytes(0);
      parameters_.clear_gradients();
    });
  }
  if (chunk == 0) {
    convert_numbers();
  }
  const Extent nodes = nodes_of(chunk);
  for (auto node = static_cast<int>(nodes.begin); node < nodes.end; ++node) {
    const Span span(Span::Kind::forward, local_.nodes[node].name);
    layers_[local_.nodes[node].layer]->forward(Pass(*this, node, false));
  }
}

void Graph::backward(int chunk, const std::function<void(int node)>& node_done) {
  ensure(training_, "backward needs a training pass");
  await_parameter_gradients();
  const Extent nodes = nodes_of(chunk);
  for (auto node = static_cast<int>(nodes.end) - 1; node >= nodes.begin; --node) {
    device_.join(side_stream(node));
    const Span span(Span::Kind::backward, local_.nodes[node].name);
    layers_[local_.nodes[node].layer]->backward(Pass(*this, node, true));
    if (node_done) {
      node_done(node);
    }
  }
  await_parameter_gradients();
}

}  // namespace shoal
