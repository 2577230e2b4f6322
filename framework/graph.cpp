#include "shoal/framework/graph.h"

#include <algorithm>

#include "shoal/framework/micro_batch.h"
#include "shoal/framework/outline.h"
#include "shoal/framework/reduce.h"

namespace shoal {
namespace {

Extent rows_in(const BatchSlice& slice, RowSpace space) {
  return space.is_tokens() ? slice.tokens : slice.entries[space.bag_field];
}

}  // namespace

Graph::Graph(Device& device, BatchSchema schema, GraphSettings settings)
    : device_(device),
      schema_(std::move(schema)),
      settings_(std::move(settings)),
      parameters_(device, settings_.compute_type),
      statistics_(device, DType::f32),
      arena_(device),
      loss_(device, 1),
      cut_offsets_(device) {
  ensure(device.is_cuda() || settings_.compute_type == DType::f32, "a CPU computes in fp32");
  std::vector<Placement> by_sample(settings_.mesh.ndim(), Placement::replicate());
  by_sample[settings_.mesh.axis(kDataAxis)] = Placement::shard(0);
  for (int field = 0; field < count_of(schema_.fields); ++field) {
    const Field& column = schema_.fields[field];
    const DType type = column.kind == Field::Kind::numbers ? settings_.compute_type : DType::i64;
    data_.values.push_back(
        {column.name, column.width, type, Distribution(settings_.mesh, by_sample, 2), {}, field});
  }
}

int Graph::open_node(const std::string& name, std::vector<Value> inputs, const std::string& where) {
  require(!inputs.empty(), "{}: a layer needs an input", where);
  const bool taken = std::any_of(data_.nodes.begin(), data_.nodes.end(),
                                 [&](const NodeInfo& node) { return node.name == name; });
  ensure(!taken, "{}: the name '{}' is taken", where, name);
  const RowSpace space = info(inputs.front()).space;
  data_.nodes.push_back({name, std::move(inputs), {}, space});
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
  planned_rows_.resize(lifetimes_.buffers.size());
  plan_ = plan_buffers(lifetimes_.needs(planned_rows_, false));
  parameters_.initialize(settings_.seed);
  statistics_.initialize(settings_.seed);
}

Index Graph::rows_needed(const Lifetimes::Buffer& buffer) const {
  Index most = 0;
  for (const BatchSlice& slice : whole_batch_->in(buffer.space.view)->slices) {
    const Extent rows = rows_in(slice, buffer.space);
    most = std::max(most, buffer.is_whole ? rows.end : rows.size());
  }
  return most;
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

void Graph::bind(const Batch& batch, bool training) {
  check_outlines(batch);
  whole_batch_ = batch_ = &batch;
  micro_batch_ = 0;
  training_ = training;
  const bool has_micro_batches = batch.slices.size() > 1;
  cut_offsets_.resize(has_micro_batches ? Index{kViews} * (batch.jagged.samples + 1) : 0);

  bool fits = planned_micro_batches_ || !has_micro_batches;
  planned_micro_batches_ = planned_micro_batches_ || has_micro_batches;
  for (std::size_t index = 0; index < planned_rows_.size(); ++index) {
    if (const Index rows = rows_needed(lifetimes_.buffers[index]); rows > planned_rows_[index]) {
      planned_rows_[index] = rows + rows / 8;
      fits = false;
    }
  }
  if (!fits) {
    plan_ = plan_buffers(lifetimes_.needs(planned_rows_, planned_micro_batches_));
    // Always a new arena: releasing the old one is what retires recordings made under the old plan.
    arena_ = Array<std::byte>(device_);
    arena_.resize(plan_.total_bytes);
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
  const Lifetimes::Buffer& shape = lifetimes_.buffers.at(buffer);
  if (shape.parent >= 0) {
    return rows_of(shape.parent, first, count).columns(shape.first_column, shape.width);
  }
  const Tensor start{arena_.data() + plan_.offsets[buffer], count, shape.width, padded(shape.width),
                     shape.type};
  return start.slice(shape.is_whole ? first : 0, count);
}

Tensor Graph::buffer(int index) const {
  const RowSpace space = lifetimes_.buffers.at(index).space;
  const Extent rows = rows_in(slice(space.view), space);
  return rows_of(index, rows.begin, rows.size());
}

Tensor Graph::whole_buffer(int index) const {
  return rows_of(index, 0, rows_in(whole_batch_->slices.back(), lifetimes_.buffers.at(index).space).end);
}

void Graph::convert_numbers() const {
  for (int field = 0; field < count_of(schema_.fields); ++field) {
    if (const ValueInfo& info = data_.values[field]; info.converted) {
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

void Graph::forward() {
  if (training_ && micro_batch_ == 0) {
    device_.branch(side_stream(0), [&] {
      loss_.fill_bytes(0);
      parameters_.clear_gradients();
    });
  }
  convert_numbers();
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
