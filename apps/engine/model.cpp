#include "shoal/engine/model.h"

#include <cmath>

#include "shoal/framework/reduce.h"
#include "shoal/layers/registry.h"

namespace shoal {
namespace {

GraphSettings graph_settings(Context& context, const Job& job) {
  const bool bf16 = job.train.bf16 && context.device().is_cuda();
  return {context.groups().mesh(), job.seed, bf16 ? DType::bf16 : DType::f32, job.train.tuned};
}

}  // namespace

Model::Model(Context& context, Job& job)
    : context_(context),
      embeddings_(context.device(), context.data_group(), job.seed),
      graph_(context.device(), job.data.schema(), graph_settings(context, job)),
      clipper_(context.device(), job.options.table("optimizer").number("clip_norm", 0, {0})),
      losses_(context.device()),
      squares_(context.device(), 1),
      replayer_(context.device()) {
  const UpdateRule rule = read_update_rule(job.options.table("optimizer"));
  Options tables = job.options.table("tables");
  for (const std::string& name : tables.keys()) {
    embeddings_.add(read_table_spec(name, tables.table(name), rule));
  }
  // Before the layers, whose complaints would hide a misspelt [tables] or [[layers]].
  job.options.refuse_unknown_keys_except("layers");

  graph_.provide(embeddings_);
  graph_.provide(heads_);
  graph_.provide(binary_heads_);
  load_layers(job.options, builtin_layers(), graph_);
  for (const Lookup& lookup : embeddings_.all()) {
    require(lookup.has_sources(), "{}: no layer uses this table", tables.where(lookup.table().spec().name));
  }
  graph_.finish();
  optimizer_.emplace(context.device(), rule, graph_.parameters());
  buckets_.emplace(graph_, context.groups());
}

void Model::set_catalogue(const std::vector<Id>& items) {
  for (Lookup& lookup : embeddings_.all()) {
    lookup.set_catalogue(items);
  }
}

void Model::prepare(const Batch& batch, bool training) {
  graph_.bind(batch, training);
  embeddings_.prepare(training);
}

std::span<const RowGradients> Model::forward_and_backward() {
  const StepFacts* facts = graph_.batch().facts;
  context_.device().branch(Stream::tables, [&] { optimizer_->begin_step(facts); });
  embeddings_.forward(facts);
  graph_.forward();
  graph_.backward([&](int node) { buckets_->node_done(node); });
  const std::span<const RowGradients> rows = embeddings_.backward();
  buckets_->finish();
  return rows;
}

Tensor Model::as_row(float* array) const {
  return {array, 1, graph_.parameters().size(), graph_.parameters().size()};
}

void Model::update(std::span<const RowGradients> rows) {
  const Tensor dense = as_row(graph_.parameters().gradients());
  const ClipFactor clip = clipper_.measure(dense, rows, context_.data_group().device());
  Device& device = context_.device();
  device.branch(Stream::weights_even, [&] { optimizer_->update(clip); });
  device.branch(Stream::weights_odd, [&] { losses_.record(graph_.loss(), graph_.batch().facts); });
  embeddings_.update(clip);
  graph_.await_parameter_gradients();
}

void Model::train_step(const Batch& batch, const Batch* /*next*/) {
  prepare(batch, true);
  const auto step = [this] {
    update(forward_and_backward());
  };
  // Between ranks the host must know how many ids each sends, so the step cannot be recorded.
  if (context_.ranks().size() == 1) {
    const Index layout = layout_numbers_.try_emplace(batch.layout(), count_of(layout_numbers_)).first->second;
    replayer_.run({layout, 0}, step);
  } else {
    step();
  }
}

std::span<const RowGradients> Model::find_gradients(const Batch& batch) {
  prepare(batch, true);
  return forward_and_backward();
}

void Model::infer(const Batch& batch) {
  prepare(batch, false);
  embeddings_.forward(batch.facts);
  graph_.forward();
}

std::vector<double> Model::latest_losses(Index step, Index count) const {
  context_.data_group().device().await();
  return losses_.read(step, count, context_.ranks());
}

bool Model::is_sound(const Batch& batch) {
  infer(batch);
  squares_.fill_bytes(0);
  const Value output = heads_.empty() ? binary_head().logits : head().queries;
  std::vector<Tensor> tensors{graph_.value(output), as_row(graph_.parameters().values())};
  for (const Lookup& lookup : embeddings_.all()) {
    tensors.push_back(lookup.table().weights(lookup.table().size()));
  }
  for (const Tensor& tensor : tensors) {
    add_sum_of_squares(context_.device(), tensor, nullptr, squares_.data());
  }
  context_.data_group().device().await();
  double sum = squares_.to_host().front();
  context_.ranks().all_reduce(&sum, 1, DType::f64, Reduction::sum);
  return std::isfinite(sum);
}

}  // namespace shoal
