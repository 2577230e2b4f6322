#include "shoal/engine/model.h"

#include <algorithm>
#include <cmath>

#include "shoal/framework/reduce.h"
#include "shoal/layers/embedding/table_contents.h"
#include "shoal/layers/registry.h"

namespace shoal {
namespace {

GraphSettings graph_settings(Context& context, const Job& job) {
  const bool bf16 = job.train.bf16 && context.device().is_cuda();
  return {context.groups().mesh(), job.seed, bf16 ? DType::bf16 : DType::f32, job.train.tuned};
}

ExchangeSettings exchange_settings(Job& job) {
  ExchangeSettings settings = read_exchange_settings(job.options.table("exchange"));
  settings.tuned = job.train.tuned;
  return settings;
}

TableSpec fit_to_job(TableSpec spec, const Options& options, const Graph& graph) {
  require(spec.clock != TableSpec::Clock::data || graph.schema().has_times(),
          R"({}: the data has no times; name a column with type = "time" in [data.columns])",
          options.where("evict_clock"));
  // A CPU's rows are in the host's memory anyway.
  spec.cache_rows = graph.device().is_cuda() ? spec.cache_rows : 0;
  return spec;
}

}  // namespace

Model::Model(Context& context, Job& job)
    : context_(context),
      embeddings_(context.device(), context.data_group(), job.seed, exchange_settings(job)),
      graph_(context.device(), job.data.schema(), graph_settings(context, job)),
      clipper_(context.device(), job.options.table("optimizer").number("clip_norm", 0, {0})),
      losses_(context.device()),
      squares_(context.device(), 1) {
  const UpdateRule rule = read_update_rule(job.options.table("optimizer"));
  Options tables = job.options.table("tables");
  for (const std::string& name : tables.keys()) {
    embeddings_.add(fit_to_job(read_table_spec(name, tables.table(name), rule), tables.table(name), graph_));
  }
  // Before the layers, whose complaints would hide a misspelt [tables] or [[layers]].
  job.options.refuse_unknown_keys_except("layers");

  graph_.provide(embeddings_);
  graph_.provide(context.data_group());
  graph_.provide(heads_);
  graph_.provide(row_heads_);
  load_layers(job.options, builtin_layers(), graph_);
  for (const Lookup& lookup : embeddings_.all()) {
    require(lookup.is_used(), "{}: no layer uses this table", tables.where(lookup.table().spec().name));
  }
  graph_.finish();
  optimizer_.emplace(context.device(), rule, graph_.parameters());
  buckets_.emplace(graph_, context.groups());
}

void Model::set_catalogue(const std::vector<Id>& items, const std::vector<float>& shares) {
  for (Lookup& lookup : embeddings_.all()) {
    // Bags come from side files, and their ids are no items.
    if (std::ranges::none_of(lookup.features(), &Feature::is_bag)) {
      lookup.set_catalogue(items, shares);
      continue;
    }
    require(
        lookup.sources().empty(),
        "tables.{}: every row of this table is ranked as an item, so a side feature needs a table of its own",
        lookup.table().spec().name);
  }
}

void Model::prepare(const Batch& batch, bool training, const Batch* next) {
  graph_.bind(batch, training);
  embeddings_.begin_step(batch, training, next);
}

void Model::forward_and_backward() {
  context_.device().branch(Stream::tables, [&] { optimizer_->begin_step(graph_.batch().facts); });
  embeddings_.forward();
  const Index micro_batches = count_of(graph_.whole_batch().slices);
  for (Index micro_batch = 0; micro_batch < micro_batches; ++micro_batch) {
    graph_.select(micro_batch);
    graph_.forward();
    if (micro_batch == 0) {
      embeddings_.route_ahead();
    }
    if (micro_batch + 1 == micro_batches) {
      graph_.backward([&](int node) { buckets_->node_done(node); });
    } else {
      graph_.backward();
      context_.device().join(Stream::tables);  // A loss may be reading this micro-batch's values there.
    }
  }
  embeddings_.backward();
  buckets_->finish();
}

Tensor Model::as_row(float* array) const {
  return {array, 1, graph_.parameters().size(), graph_.parameters().size()};
}

void Model::update() {
  ClipFactor clip;
  if (clipper_.active()) {
    clip = clipper_.measure(as_row(graph_.parameters().gradients()), embeddings_.sum_gradients(),
                            context_.data_group().device());
  }
  Device& device = context_.device();
  device.branch(Stream::weights_even, [&] { optimizer_->update(clip); });
  device.branch(Stream::weights_odd, [&] { losses_.record(graph_.loss(), graph_.batch().facts); });
  clipper_.active() ? embeddings_.update(clip) : embeddings_.update();
  graph_.await_parameter_gradients();
}

void Model::train_step(const Batch& batch, const Batch* next) {
  prepare(batch, true, next);
  embeddings_.run_step([this] {
    forward_and_backward();
    update();
  });
  embeddings_.end_step();
}

std::span<const RowGradients> Model::find_gradients(const Batch& batch) {
  prepare(batch, true);
  forward_and_backward();
  return embeddings_.sum_gradients();
}

void Model::infer(const Batch& batch) {
  prepare(batch, false);
  embeddings_.forward();
  for (Index micro_batch = 0; micro_batch < count_of(batch.slices); ++micro_batch) {
    graph_.select(micro_batch);
    graph_.forward();
  }
}

std::vector<double> Model::latest_losses(Index step, Index count) const {
  context_.data_group().device().await();
  return losses_.read(step, count, context_.ranks());
}

bool Model::is_sound(const Batch& batch) {
  infer(batch);
  squares_.fill_bytes(0);
  const auto add = [&](const Tensor& tensor) {
    add_sum_of_squares(context_.device(), tensor, nullptr, squares_.data());
  };
  for (const RetrievalHead& head : heads_) {
    add(graph_.value(head.queries));
  }
  for (const RowHead& head : row_heads_) {
    add(head.outputs());
  }
  add(as_row(graph_.parameters().values()));
  for (const Lookup& lookup : embeddings_.all()) {
    constexpr Index kBlockFloats = Index{1} << 21;
    WeightBlocks(lookup.table())
        .visit(ceil_div(kBlockFloats, padded(lookup.table().spec().dim)),
               [&](Index /*first*/, const Tensor& weights, const std::int32_t* /*slots*/) { add(weights); });
  }
  context_.data_group().device().await();
  double sum = squares_.to_host().front();
  context_.ranks().all_reduce(&sum, 1, DType::f64, Reduction::sum);
  return std::isfinite(sum);
}

}  // namespace shoal
