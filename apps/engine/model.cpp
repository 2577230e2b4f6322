#include "shoal/engine/model.h"

#include <algorithm>
#include <cmath>

#include "shoal/engine/own_layers.h"
#include "shoal/engine/table_sharding.h"
#include "shoal/framework/profiler.h"
#include "shoal/framework/reduce.h"
#include "shoal/layers/embedding/table_contents.h"
#include "shoal/layers/registry.h"

namespace shoal {
namespace {

GraphSettings graph_settings(Context& context, const Job& job) {
  const ProcessMesh mesh =
      job.mesh.mesh_of(context.rehearsal() ? context.rehearsal()->ranks : context.ranks().size());
  ensure(context.rehearsal() || mesh == context.groups().mesh(), "the job's mesh is not that of its ranks");
  return {job.seed,
          context.compute_type(job.train.bf16),
          job.train.tuned,
          job.mesh,
          mesh,
          context.ranks().rank()};
}

ExchangeSettings exchange_settings(Job& job) {
  ExchangeSettings settings = read_exchange_settings(job.options.table("exchange"));
  settings.tuned = job.train.tuned;
  return settings;
}

std::vector<TableSpec> read_tables(Job& job, const UpdateRule& rule, const Graph& graph, bool on_gpus) {
  Options tables = job.options.table("tables");
  std::vector<TableSpec> specs;
  for (const std::string& name : tables.keys()) {
    TableSpec& spec = specs.emplace_back(read_table_spec(name, tables.table(name), rule));
    require(spec.clock != TableSpec::Clock::data || graph.schema().has_times(),
            R"({}: the data has no times; name a column with type = "time" in [data.columns])",
            tables.table(name).where("evict_clock"));
    // A CPU's rows are in the host's memory anyway.
    spec.cache_rows = on_gpus ? spec.cache_rows : 0;
  }
  choose_shardings(specs, graph.settings().mesh.size(), job.cluster);
  return specs;
}

// It takes no memory, since it is frozen and empty.
TableSpec cut_down(TableSpec spec) {
  spec.frozen = true;
  spec.cache_rows = spec.sketch_bytes = 0;
  return spec;
}

}  // namespace

Model::DensePart::DensePart(Context& context, const Graph& graph, const ParameterLayout& parameters,
                            const UpdateRule& rule)
    : layout(parameters),
      copies(context.copies(layout.is_spread())),
      optimizer(context.device(), rule, graph.parameters(), layout,
                {&context.groups().along(kTensorAxis).device(), &copies.device()}),
      buckets(graph, layout, copies, context.groups().along(kTensorAxis)) {}

Model::Model(Context& context, Job& job)
    : context_(context),
      embeddings_(context.device(), context.groups().all(), job.seed, exchange_settings(job)),
      mixtures_(context.device(), context.data_group().device(), context.expert_group().device()),
      graph_(context.device(), job.data.schema(), graph_settings(context, job)),
      stages_(graph_, context.groups()),
      rule_(read_update_rule(job.options.table("optimizer"))),
      table_specs_(read_tables(job, rule_, graph_, context.is_on_gpus())),
      clipper_(context.device(), job.options.table("optimizer").number("clip_norm", 0, {0})),
      losses_(context.device()),
      squares_(context.device(), 1) {
  for (const TableSpec& spec : table_specs_) {
    embeddings_.add(context.rehearsal() ? cut_down(spec) : spec);
  }
  // Before the layers, whose complaints would hide a misspelt [tables] or [[layers]].
  job.options.refuse_unknown_keys_except("layers");

  graph_.provide(embeddings_);
  graph_.provide(context.data_group());
  graph_.provide(heads_);
  graph_.provide(row_heads_);
  graph_.provide(mixtures_);
  layers_ = load_layers(job.options, with_own_types(builtin_layers()), graph_);
  require(job.mesh.expert == 1 || !mixtures_.tallies().empty(),
          R"({}: no layer is of type "moe", so there are no experts to spread)",
          job.options.table("mesh").where("expert"));
  for (const Lookup& lookup : embeddings_.all()) {
    require(lookup.has_features() || lookup.has_sources(), "{}: no layer uses this table",
            job.options.table("tables").where(lookup.table().spec().name));
  }
  if (!context.rehearsal()) {
    take_part();
  }
}

void Model::take_part() {
  graph_.finish();
  const Group& along_tensor = context_.groups().along(kTensorAxis);
  for (Lookup& lookup : embeddings_.all()) {
    lookup.localize([this](int layer) { return graph_.local().has_layer(layer); }, context_.is_last_stage(),
                    {along_tensor.size(), along_tensor.rank()});
  }
  for (const ParameterLayout& layout : graph_.parameters().layouts()) {
    dense_.emplace_back(context_, graph_, layout, rule_);
  }
  counted_gradients_ = counted_gradients();
}

// A share of this rank's gradients, such that every gradient of the model is in one.
std::vector<Tensor> Model::counted_gradients() const {
  const bool has_copies = context_.groups().along(kTensorAxis).rank() > 0;
  std::vector<Tensor> ranges;
  for (const DensePart& part : dense_) {
    const Extent all = part.layout.range();
    const Extent even = shard_extent(all.size(), part.copies.size(), part.copies.rank());
    const std::vector<Extent> shares =
        part.layout.shares() > 1 ? part.optimizer.ranges()
                                 : std::vector<Extent>{{all.begin + even.begin, all.begin + even.end}};
    const Extent counted = has_copies ? part.layout.range_of(Parameter::Holding::split) : all;
    for (const Extent share : shares) {
      ranges.push_back(as_row(graph_.parameters().gradients(), overlap(share, counted)));
    }
  }
  return ranges;
}

void Model::set_catalogue(const std::vector<Id>& items, const std::vector<float>& shares) {
  for (Lookup& lookup : embeddings_.all()) {
    // Bags come from side files, and their ids are no items.
    if (!lookup.has_bags()) {
      lookup.set_catalogue(items, shares);
      continue;
    }
    require(
        !lookup.has_sources(),
        "tables.{}: every row of this table is ranked as an item, so a side feature needs a table of its own",
        lookup.table().spec().name);
  }
}

void Model::prepare(const Batch& batch, bool training, const Batch* next) {
  stages_.bind(batch, training);
  const Span span(Span::Kind::tables, "route and admit ids");
  embeddings_.begin_step(batch, training, next);
}

void Model::forward_and_backward() {
  context_.device().branch(Stream::tables, [&] {
    for (DensePart& part : dense_) {
      part.optimizer.begin_step(graph_.batch().facts);
    }
  });
  embeddings_.forward();
  stages_.run({[this] { embeddings_.route_ahead(); },
               [this](int node) {
                 for (DensePart& part : dense_) {
                   part.buckets.node_done(node);
                 }
               }});
  embeddings_.backward();
  const Span span(Span::Kind::optimizer, "join gradients");
  for (DensePart& part : dense_) {
    part.buckets.finish();
  }
  mixtures_.add_losses(graph_.loss());
}

void Model::update() {
  ClipFactor clip;
  if (clipper_.active()) {
    const Span span(Span::Kind::optimizer, "clip");
    clip =
        clipper_.measure(counted_gradients_, embeddings_.sum_gradients(), context_.groups().all().device());
  }
  Device& device = context_.device();
  device.branch(Stream::weights_even, [&] {
    const Span span(Span::Kind::optimizer, "update layers");
    for (const DensePart& part : dense_) {
      part.optimizer.update(clip);
    }
  });
  mixtures_.end_step();
  if (context_.speaks_for_stage()) {
    device.branch(Stream::weights_odd, [&] { losses_.record(graph_.loss(), graph_.batch().facts); });
  }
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
  stages_.run();
}

std::vector<double> Model::latest_losses(Index step, Index count) const {
  context_.await();
  return losses_.read(step, count, context_.ranks());
}

bool Model::is_sound(const Batch& batch) {
  infer(batch);
  squares_.fill_bytes(0);
  const auto add = [&](const Tensor& tensor) {
    add_sum_of_squares(context_.device(), tensor, nullptr, squares_.data());
  };
  if (context_.speaks_for_share()) {
    for (const RetrievalHead& head : heads_) {
      add(graph_.pinned(head.queries));
    }
    for (const RowHead& head : row_heads_) {
      add(head.outputs());
    }
  }
  add(as_row(graph_.parameters().values(), {0, graph_.parameters().size()}));
  for (const Lookup& lookup : embeddings_.all()) {
    constexpr Index kBlockFloats = Index{1} << 21;
    WeightBlocks(lookup.table())
        .visit(ceil_div(kBlockFloats, padded(lookup.table().spec().dim)),
               [&](Index /*first*/, const Tensor& weights, const std::int32_t* /*slots*/) { add(weights); });
  }
  context_.await();
  double sum = squares_.to_host().front();
  context_.ranks().all_reduce(&sum, 1, DType::f64, Reduction::sum);
  return std::isfinite(sum);
}

}  // namespace shoal
