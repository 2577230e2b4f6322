#include "shoal/engine/driven/driven_tables.h"

#include <algorithm>

#include "shoal/engine/driven/bag_offsets.h"
#include "shoal/engine/table_sharding.h"

namespace shoal {
namespace {

std::vector<TableSpec> read_tables(Options& options, Context& context) {
  const UpdateRule rule = read_update_rule(options.table("optimizer"));
  Options tables = options.table("tables");
  std::vector<TableSpec> specs;
  for (const std::string& name : tables.keys()) {
    TableSpec& spec = specs.emplace_back(read_table_spec(name, tables.table(name), rule));
    require(spec.clock != TableSpec::Clock::data, R"({}: lookups bring no times; take "step" or "wall")",
            tables.table(name).where("evict_clock"));
    spec.cache_rows = context.is_on_gpus() ? spec.cache_rows : 0;
  }
  choose_shardings(specs, context.ranks().size(), {});
  return specs;
}

}  // namespace

DrivenTables::DrivenTables(Context& context, Options options, std::vector<FeatureSpec> features,
                           const std::filesystem::path& start)
    : context_(context),
      options_(std::move(options)),
      features_(std::move(features)),
      offsets_(context.device()),
      faults_(context.device(), count_of(features_)),
      facts_(context.device(), 1) {
  collectively(context.ranks(), [&] {
    const RandomKey seed(static_cast<std::uint64_t>(options_.integer("seed", 1)));
    embeddings_ = std::make_unique<Embeddings>(context.device(), context.groups().all(), seed,
                                               read_exchange_settings(options_.table("exchange")));
    for (TableSpec& spec : read_tables(options_, context)) {
      embeddings_->add(std::move(spec));
    }
    options_.refuse_unknown_keys();
    require(!features_.empty(), "there must be a feature");
    for (Index number = 0; number < count_of(features_); ++number) {
      add_feature(number);
    }
    for (Lookup& lookup : embeddings_->all()) {
      require(lookup.has_features(), "tables.{}: no feature uses this table", lookup.table().spec().name);
      if (start.empty()) {
        start_table(lookup);
      }
    }
  });
  if (!start.empty()) {
    load(CheckpointLoader(context.ranks(), start));
  }
  metrics_ = std::make_unique<TableMetrics>(*embeddings_);
}

void DrivenTables::add_feature(Index number) {
  const FeatureSpec& spec = features_[number];
  Lookup& lookup = embeddings_->named(spec.table, fmt::format("feature '{}'", printable(spec.name)));
  dims_.push_back(lookup.table().spec().dim);
  lookup.add_feature({.field = static_cast<int>(number),
                      .is_bag = true,
                      .mean = spec.pooling == Pooling::mean,
                      .output = [this, number] { return outputs_[number]; },
                      .gradient = [this, number] { return gradients_[number]; },
                      .unpooled = spec.pooling == Pooling::none});
}

Embeddings& DrivenTables::embeddings() {
  guard_.require_whole();
  can_update_ = false;
  return *embeddings_;
}

// Offsets are checked before any kernel follows them, which waits for the device.
void DrivenTables::set_batch(const Request& request) {
  constexpr Index kMostPositions = Index{1} << 30;
  Device& device = context_.device();
  can_update_ = false;
  Index positions = request.bags;
  for (const Input& input : request.inputs) {
    positions += input.count;
  }
  require(positions < kMostPositions, "a lookup has at most 2^30 ids and bags on a rank");

  std::int32_t* narrowed = offsets_.resize(count_of(features_) * (request.bags + 1));
  batch_ = {{request.bags, request.bags, 1}, facts_.data()};
  batch_.step = step_ + 1;
  std::vector<BagOffsets> offsets;
  for (const Input& input : request.inputs) {
    offsets.push_back({input.offsets, input.count, narrowed, faults_.data() + offsets.size()});
    batch_.bags.push_back({narrowed, input.ids, input.weights, input.count});
    narrowed += request.bags + 1;
  }
  set_step(device, facts_.data(), batch_.step);
  const bool checks = std::ranges::any_of(request.inputs, [](const Input& input) { return input.offsets; });
  if (checks) {
    faults_.fill_bytes(0);
  }
  narrow_offsets(device, offsets, request.bags);
  const std::vector<std::int32_t> faults = checks ? faults_.to_host() : std::vector<std::int32_t>();
  for (std::size_t feature = 0; feature < faults.size(); ++feature) {
    require(faults[feature] == 0, "{}: the offsets must rise from 0 to the number of ids, {}",
            printable(features_[feature].name), request.inputs[feature].count);
  }
}

Index DrivenTables::look_up(const Request& request, std::vector<Tensor> outputs, bool training) {
  guard_.require_whole();
  collectively(context_.ranks(), [&] { set_batch(request); });
  outputs_ = std::move(outputs);
  guard_.run([&] {
    embeddings_->begin_step(batch_, training);
    embeddings_->forward_without_gradients();
  });
  can_update_ = training;
  return ++lookups_;
}

void DrivenTables::update(const Request& request, std::vector<Tensor> gradients, Index lookup,
                          double rate_factor) {
  guard_.require_whole();
  const bool is_routed = std::exchange(can_update_, false) && lookup == lookups_;
  if (!is_routed) {
    collectively(context_.ranks(), [&] { set_batch(request); });
  }
  gradients_ = std::move(gradients);
  guard_.run([&] {
    if (!is_routed) {
      embeddings_->begin_counted_step(batch_);
    }
    embeddings_->prepare_backward(rate_factor);
    embeddings_->backward();
    embeddings_->update();
    embeddings_->end_step();
  });
  ++step_;
}

Metrics DrivenTables::take_metrics() {
  metrics_->collect();
  Metrics metrics = metrics_->take();
  context_.warn(metrics_->take_warnings());
  return metrics;
}

std::filesystem::path DrivenTables::save(const std::filesystem::path& run_folder, Index keep) {
  return lineage_.save(run_folder, embeddings(), spellings_, keep, {step_, options_.to_toml()});
}

void DrivenTables::load(const CheckpointLoader& checkpoint) {
  for (Lookup& lookup : embeddings_->all()) {
    if (const std::optional<std::string> warning = load_table(checkpoint, lookup, &spellings_)) {
      context_.warn({*warning});
    }
  }
  step_ = checkpoint.state().step;
  lineage_.descend_from(checkpoint);
}

}  // namespace shoal
