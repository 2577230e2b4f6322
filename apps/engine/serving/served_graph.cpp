#include "shoal/engine/serving/served_graph.h"

#include <numeric>

#include "shoal/engine/own_layers.h"
#include "shoal/engine/serving/output_layer.h"
#include "shoal/engine/serving/packed_items.h"
#include "shoal/engine/serving/unknown_ids.h"

namespace shoal {
namespace {

GraphSettings settings_for(const Context& context, const Job& job) {
  return {.seed = job.seed,
          .compute_type = context.compute_type(job.train.bf16),
          .tuned = job.train.tuned,
          .trains = false};
}

}  // namespace

ServedGraph::ServedGraph(Context& context, const Program& program, TableWidths widths)
    : context_(context),
      program_(program),
      features_{std::move(widths)},
      mixtures_(context.device(), context.data_group().device(), context.expert_group().device()),
      results_(context.device()),
      graph_(context.device(), program.job.data.schema(), settings_for(context, program.job)),
      replayer_(context.device()) {
  graph_.provide(features_);
  graph_.provide(context.data_group());
  graph_.provide(row_heads_);
  graph_.provide(mixtures_);
  for (const Field& field : graph_.schema().fields) {
    values_[field.name] = graph_.find(field.name);
  }
  const LayerRegistry types = with_own_types(node_types());
  for (const ModelNode& node : program.nodes) {
    const auto type = types.find(node.type);
    require(type != types.end(),
            "{}: layer '{}' is of type \"{}\", which this Shoal cannot run: use a newer Shoal, or name its "
            "plugin in --plugin or SHOAL_PLUGINS",
            program.origin, node.name, node.type);
    Options keys = Options::from_text(node.keys, fmt::format("{}, layer '{}'", program.origin, node.name));
    keys.text("type");
    values_.merge(add_layer({graph_, node.name, values_named(node.inputs), keys}, type->second).outputs);
  }
  for (const ModelOutput& output : program.outputs) {
    graph_.add<OutputLayer>("output " + output.name, values_named(output.inputs), program.origin, output.kind,
                            results_, output_widths_);
  }
  if (program.retrieves()) {
    queries_ = values_named(program.outputs.front().inputs).front();
    graph_.pin(queries_);
  }
}

ServedGraph::ServedGraph(Context& context, const Program& program, const ServedModel& model)
    : ServedGraph(context, program, model.widths()) {
  graph_.finish();
  for (ParameterStore* store : {&graph_.parameters(), &graph_.statistics()}) {
    for (const Parameter& parameter : store->all()) {
      store->assign(parameter, model.values_of(parameter));
    }
  }
  model_ = &model;
}

std::vector<Value> ServedGraph::values_named(const std::vector<std::string>& names) const {
  std::vector<Value> values;
  for (const std::string& name : names) {
    require(values_.contains(name), "{}: the model is damaged: no column or earlier layer is named '{}'",
            program_.origin, name);
    values.push_back(values_.at(name));
  }
  return values;
}

std::vector<BagLookup> ServedGraph::lookups_of(const Batch& batch) const {
  std::vector<BagLookup> lookups;
  lookups.reserve(features_.by_table.size());
  for (const auto& [table, feature] : features_.by_table) {
    const Bags& bags = batch.bags[feature.field];
    lookups.push_back({.table = model_->table(table).packed.view(),
                       .indices = IndexList::of(feature.is_bag ? bags.ids : batch.fields[feature.field]),
                       .offsets = IndexList::of(feature.pools() ? bags.offsets : nullptr),
                       .bags = feature.unpooled ? bags.capacity : batch.jagged.tokens,
                       .weights = feature.pools() ? bags.weights : nullptr,
                       .pooling = feature.mean ? Pooling::mean : Pooling::sum});
  }
  return lookups;
}

std::vector<std::string> ServedGraph::warn_of_unknown_ids(const Batch& batch) const {
  constexpr Index kTellingIds = 20;
  std::map<std::string, KnownIds> by_table;
  std::vector<BagLookup> lookups = lookups_of(batch);
  for (std::size_t i = 0; i < lookups.size(); ++i) {
    const auto& [table, feature] = features_.by_table[i];
    // Padding has no ids.
    lookups[i].offsets =
        IndexList::of(feature.is_bag ? batch.bags[feature.field].offsets : batch.jagged.offsets);
    lookups[i].bags = feature.is_bag ? batch.jagged.tokens : batch.jagged.samples;
    const KnownIds known = count_known_ids(context_.device(), lookups[i], feature.positions(batch));
    by_table[table].asked += known.asked;
    by_table[table].found += known.found;
  }
  std::vector<std::string> warnings;
  for (const auto& [table, known] : by_table) {
    if (known.asked >= kTellingIds && known.found == 0) {
      warnings.push_back(fmt::format(
          "table '{}' has none of the first {} ids, which all give zeros; are they spelt as in training?",
          table, known.asked));
    }
  }
  return warnings;
}

void ServedGraph::prefetch(const Batch& batch) const {
  Index positions = 0;
  for (const auto& [table, feature] : features_.by_table) {
    positions += feature.positions(batch);
  }
  model_->cache()->prefetch(lookups_of(batch), positions);
}

void ServedGraph::forward(const Batch& batch, const Batch* next) {
  Device& device = context_.device();
  device.join(Stream::bus);
  if (model_->cache() != nullptr && std::exchange(prefetched_, next) != &batch) {
    prefetch(batch);
  }
  std::vector<BagLookup> lookups = lookups_of(batch);
  for (std::size_t i = 0; i < lookups.size(); ++i) {
    const Tensor out = features_.by_table[i].second.output();
    lookups[i].type = out.type == DType::bf16 ? OutputType::bf16 : OutputType::fp32;
    lookups[i].out = static_cast<std::byte*>(out.data);
    lookups[i].pitch = out.stride * size_of(out.type);
  }
  look_up_bags(device, lookups, graph_.settings().tuned);
  if (model_->cache() != nullptr && next != nullptr) {
    device.branch(Stream::bus, [&] { prefetch(*next); });
  }
  graph_.forward();
}

Tensor ServedGraph::score(const Batch& batch, const Batch* next) {
  ensure(model_ != nullptr, "the model's weights have not been loaded");
  graph_.bind(batch, false);
  const Batch& scored = batch.candidates != nullptr ? *batch.candidates : batch;
  const bool is_ranking = program_.job.data.is_ranking();
  const Tensor results = results_.resize(is_ranking ? scored.jagged.tokens : scored.jagged.samples,
                                         std::reduce(output_widths_.begin(), output_widths_.end()));
  // A cache's clock runs on the host, and a loss takes its sizes from there.
  if (model_->cache() == nullptr && row_heads_.empty() && context_.ranks().size() == 1) {
    Replayer::Shape shape = batch.layout();
    shape.push_back(batch.jagged.longest);
    replayer_.run(shape, [&] { forward(batch, nullptr); });
  } else {
    forward(batch, next);
  }
  return results.slice(0, is_ranking ? scored.jagged.tokens - scored.outline.padding : results.rows);
}

std::unique_ptr<RankedRows> ServedGraph::ranked_rows() {
  const ServedTable& table = model_->table(program_.outputs.front().items);
  return ranked_rows_of(context_.device(), table,
                        shard_extent(table.rows(), context_.ranks().size(), context_.ranks().rank()));
}

}  // namespace shoal
