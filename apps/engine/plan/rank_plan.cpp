#include "shoal/engine/plan/rank_plan.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "shoal/engine/plan/growth.h"
#include "shoal/framework/graph_passes.h"
#include "shoal/framework/reshard_rounds.h"
#include "shoal/io/stream/batch_stream.h"
#include "shoal/layers/dense/narrow_linear.h"

namespace shoal {
namespace {

using Kind = NodeInfo::Kind;

constexpr Index kFloat = sizeof(float);

Index most_rows(const Batch& batch, RowSpace space) {
  Index most = 0;
  for (Index micro_batch = 0; micro_batch < count_of(batch.slices); ++micro_batch) {
    most = std::max(most, rows_in(batch, micro_batch, space));
  }
  return most;
}

// Without padding.
Index real_tokens(const Batch& batch, Index micro_batch, View view) {
  const std::vector<std::int32_t>& offsets = batch.in(view)->outline.offsets;
  const Extent samples = batch.in(view)->slices[micro_batch].samples;
  return offsets.empty() ? samples.size() : offsets[samples.end] - offsets[samples.begin];
}

}  // namespace

RankPlan::RankPlan(const GraphData& distributed, int rank, Context& context, Model& model,
                   const JobSample& sample)
    : rank_(rank),
      mesh_(model.graph().settings().mesh),
      coordinate_(mesh_.coordinate(rank)),
      model_(model),
      sample_(sample),
      on_gpus_(context.is_on_gpus()),
      graph_(dist_to_dense(distributed, rank)),
      layouts_(ParameterLayout::of(graph_.parameters, model.graph().settings().state_shares())) {}

bool RankPlan::runs(int layer) const {
  return layer == Asked::kLosses ? stage() + 1 == mesh_.shape()[kPipelineAxis] : graph_.has_layer(layer);
}

std::vector<int> RankPlan::copies(const ParameterLayout& layout) const {
  const std::vector<int> all = mesh_.group(rank_, kDataAxis);
  const Index spacing = layout.is_spread() ? model_.graph().settings().keys.expert : 1;
  std::vector<int> ranks;
  for (Index place = 0; place < count_of(all); place += spacing) {
    ranks.push_back(all[place]);
  }
  return ranks;
}

std::vector<int> RankPlan::expert_group() const {
  std::vector<int> ranks = mesh_.group(rank_, kDataAxis);
  ranks.resize(model_.graph().settings().keys.expert);
  return ranks;
}

Index RankPlan::buckets(const ParameterLayout& layout) const {
  return copies(layout).size() > 1 ? count_of(GradientBuckets::plan(layout)) : 0;
}

Index RankPlan::buckets() const {
  Index count = 0;
  for (const ParameterLayout& layout : layouts_) {
    count += buckets(layout);
  }
  return count;
}

Index RankPlan::reshard_bytes(Placement from, Placement to, Index rows, Index width, DType type) const {
  const std::array<Index, 6> key{
      static_cast<Index>(from.kind), from.dim, static_cast<Index>(to.kind), to.dim, rows, width};
  auto known = known_reshards_.find(key);
  if (known == known_reshards_.end()) {
    const TensorSplit split = along_tensor();
    const Index elements = reshard_traffic(plan_along_axis(split.parts, from, to), std::array{rows, width},
                                           static_cast<int>(split.coordinate));
    known = known_reshards_.emplace(key, elements).first;
  }
  return known->second * size_of(type);
}

RankPlan::NodeTraffic RankPlan::traffic_of(const NodeInfo& node, const Batch& batch,
                                           Index micro_batch) const {
  const Index rows = rows_in(batch, micro_batch, node.space);
  MeshTraffic forward;
  MeshTraffic backward;
  if (node.kind == Kind::collective) {
    const Conversion& change = node.conversion;
    const ValueInfo& input = graph_.values[node.inputs.front().index];
    forward.along(kTensorAxis).sent = reshard_bytes(change.from, change.to, rows, change.width, input.type);
    if (!input.is_field()) {
      backward.along(kTensorAxis).sent =
          reshard_bytes(change.gradient, gradient_of(change.from), rows, change.width, input.type);
    }
  } else if (node.kind != Kind::layer) {
    (node.kind == Kind::send ? forward : backward).along(kPipelineAxis).sent =
        graph_.message_bytes(node, rows);
  }
  const Extras& extras = node.extras;
  if (const Extras::Joined& joined = extras.joined; node.split.exists() && joined.count > 0) {
    forward.along(kTensorAxis).sent = backward.along(kTensorAxis).sent =
        joined.count * reshard_bytes(joined.from, Placement::replicate(), rows, joined.width, joined.type);
  }
  if (mesh_.shape()[kDataAxis] > 1) {
    forward.along(kDataAxis).reduced =
        extras.summed_for ? extras.summed_for(sample_.samples_of(batch, micro_batch)) : 0;
    backward.along(kDataAxis).reduced = micro_batch == 0 ? node.summed_each_step : 0;
  }
  backward.experts().sent = std::llround(
      extras.dispatched_per_row * static_cast<double>(real_tokens(batch, micro_batch, node.space.view)));
  forward.experts().sent = backward.experts().sent + extras.dispatched;
  return {forward, backward};
}

RankPlan::NodeTraffic RankPlan::traffic_of(const NodeInfo& node) const {
  NodeTraffic total;
  for (const SampledBatch& sampled : sample_.batches) {
    for (Index micro_batch = 0; micro_batch < count_of(sampled.batch().slices); ++micro_batch) {
      const NodeTraffic part = traffic_of(node, sampled.batch(), micro_batch);
      total.forward += part.forward;
      total.backward += part.backward;
    }
  }
  return {total.forward / count_of(sample_.batches), total.backward / count_of(sample_.batches)};
}

MeshTraffic RankPlan::traffic() const {
  MeshTraffic total;
  for (const NodeInfo& node : graph_.nodes) {
    const NodeTraffic part = traffic_of(node);
    total += part.forward;
    total += part.backward;
  }
  for (const ParameterLayout& layout : layouts_) {
    const SummedSquares squares(model_.rule(), layout);
    total.along(kTensorAxis).reduced +=
        kFloat * (layout.range_of(Parameter::Holding::summed).size() + squares.along_tensor);
    if (copies(layout).size() > 1) {
      total.along(kDataAxis) +=
          {kFloat * (layout.size() + squares.along_data), kFloat * (layout.size() - layout.share())};
    }
  }
  return total;
}

Index RankPlan::message_memory(const Batch& batch, std::span<const Index> in_flight) const {
  Index largest_message = 0;
  for (int chunk = 0; chunk < graph_.chunks(); ++chunk) {
    for (Index micro_batch = 0; micro_batch < count_of(batch.slices); ++micro_batch) {
      largest_message =
          std::max({largest_message, graph_.message_bytes(Kind::send, chunk, batch, micro_batch),
                    graph_.message_bytes(Kind::receive, chunk, batch, micro_batch)});
    }
  }
  Index largest_reshard = 0;
  for (const NodeInfo& node : graph_.nodes) {
    if (node.kind == Kind::collective) {
      const Index element = size_of(graph_.values[node.output.index].type);
      largest_reshard =
          std::max(largest_reshard, most_rows(batch, node.space) * node.conversion.width * element);
    }
  }
  // A reshard packs what it sends, and stages what arrives. Messages wait while their stage fills.
  return 2 * largest_reshard +
         largest_message * std::max<Index>(std::reduce(in_flight.begin(), in_flight.end()) + 1, 2);
}

// Of the main stream, and of the two that find weight gradients.
Index RankPlan::gpu_workspaces(const Batch& batch) const {
  const DType type = model_.graph().settings().compute_type;
  Index main = 0;
  Index side = 0;
  for (const Parameter* weight : layouts_.front().in_order()) {
    const NodeInfo& node = graph_.nodes[weight->node];
    if (weight->shape.size() != 2 || node.cost.per_token == 0) {
      continue;
    }
    const Index rows = most_rows(batch, node.space);
    if (node.has_side_work && is_narrow({nullptr, weight->rows(), weight->cols(), 0, type})) {
      side = std::max(side, narrow_gradient_parts(rows) * weight->span() * kFloat);
      continue;
    }
    // cuBLASLt cuts a small product by its depth until it fills the GPU, and keeps each part's result.
    constexpr Index kLeastDepth = 8;
    constexpr Index kFullGpu = Index{640} << 10;  // Typically; up to twice that was seen.
    const Index parts = std::min(rows * weight->span() * kFloat / kLeastDepth, kFullGpu);
    main = std::max(main, parts);
    side = std::max(side, node.has_side_work ? parts : 0);
  }
  return (main + 2 * side) * 5 / 4;
}

Index RankPlan::layer_memory(const Batch& batch, Index distinct, std::span<const Index> in_flight) const {
  Index bytes = on_gpus_ ? gpu_workspaces(batch) : 0;
  Index passing = 0;
  for (const NodeInfo& node : graph_.nodes) {
    const auto bytes_by = [&](const std::function<Index(const NodeLoad&)>& rule) {
      return rule ? rule({most_rows(batch, node.space), batch.in(node.space.view)->jagged.tokens,
                          sample_.samples_of(batch, 0), distinct, on_gpus_, node.split})
                  : 0;
    };
    bytes += bytes_by(node.extras.held_bytes) + in_flight[node.chunk] * bytes_by(node.extras.saved_bytes);
    passing = std::max(passing, bytes_by(node.extras.passing_bytes));
  }
  return bytes + passing;
}

RankPlan::Memory RankPlan::memory(std::span<const Index> distinct, const Job& job) const {
  ArenaPlan arena(graph_);
  Growth messages;
  Growth layers;
  const Index micro_batches = count_of(sample_.batches.front().batch().slices);
  const std::vector<Index> in_flight =
      PipelineSchedule(static_cast<int>(job.mesh.pipeline), graph_.chunks(), micro_batches)
          .in_flight(stage());
  Index block = 0;
  for (std::size_t step = 0; step < sample_.batches.size(); ++step) {
    const SampledBatch& sampled = sample_.batches[step];
    arena.make_room(sampled.batch(), in_flight);
    messages.see(message_memory(sampled.batch(), in_flight));
    layers.see(layer_memory(sampled.batch(), distinct.empty() ? 0 : distinct[step], in_flight));
    block = sampled.bytes > block ? sampled.bytes + sampled.bytes / 4 : block;
  }
  // Each of two turns has a block, and on a GPU three more to land in. A CPU also holds those being packed.
  const Index packed =
      job.data.rows ? BatchStream::depth_for(job.train.batch_size, job.train.shuffle_window) : 1;
  const Index blocks = on_gpus_ ? 8 : 2 + packed;

  Index statistics = 0;
  for (const Parameter& statistic : graph_.statistics) {
    statistics += statistic.span();
  }
  Index share = 0;
  for (const ParameterLayout& layout : layouts_) {
    share += layout.share();
  }
  const Index rounded = model_.graph().settings().compute_type == DType::bf16 ? size_of(DType::bf16) : 0;
  return {.parameters = layouts_.back().range().end * (2 * kFloat + rounded) + statistics * 2 * kFloat,
          .optimizer = share * kFloat * count_of(model_.rule().state_names()),
          .activations = arena.bytes(),
          .messages = messages.bytes(),
          .layers = layers.bytes(),
          .batches = blocks * block};
}

}  // namespace shoal
