#include "shoal/layers/embedding/embeddings.h"

#include "shoal/framework/error.h"
#include "shoal/framework/profiler.h"
#include "shoal/optim/optimizer.h"

namespace shoal {
namespace {

std::vector<Hop> plan_hops(const Group& group, const ExchangeSettings& settings) {
  if (!settings.two_level) {
    return plan_direct_hops(group.size());
  }
  std::vector<Index> nodes = group.nodes();
  for (int rank = 0; settings.ranks_per_node > 0 && rank < group.size(); ++rank) {
    nodes[rank] = rank / settings.ranks_per_node;
  }
  return plan_relayed_hops(nodes, group.rank());
}

}  // namespace

ExchangeSettings read_exchange_settings(Options options) {
  ExchangeSettings settings;
  settings.ahead = options.flag("ahead", settings.ahead);
  settings.two_level = options.flag("two_level", settings.two_level);
  settings.ranks_per_node = options.integer("ranks_per_node", settings.ranks_per_node, {0});
  require(settings.two_level || settings.ranks_per_node == 0,
          "{}: this has no effect without two_level = true", options.where("ranks_per_node"));
  return settings;
}

Embeddings::Embeddings(Device& device, Group& group, RandomKey seed, ExchangeSettings settings)
    : device_(device),
      group_(group),
      settings_(settings),
      shards_(device, group, seed),
      coefficients_(device, Shards::kMostTables),
      route_replayer_(device),
      step_replayer_(device) {
  routes_.emplace_back(device, group, plan_hops(group, settings));
  routes_.emplace_back(device, group, plan_hops(group, settings));
}

Lookup& Embeddings::add(TableSpec spec) {
  rules_.push_back(spec.rule);
  Lookup& lookup = lookups_.emplace_back(shards_.add(std::move(spec)), group_.rank(), group_.size());
  flows_.emplace_back(lookup, count_of(flows_), group_);
  bytes_sent_.push_back(0);
  return lookup;
}

Lookup& Embeddings::chosen_by(Options& layer) {
  const std::string name = layer.text("table");
  return named(name, layer.where("table"));
}

Lookup& Embeddings::named(const std::string& name, const std::string& where) {
  std::vector<std::string> names;
  for (Lookup& lookup : lookups_) {
    if (lookup.table().spec().name == name) {
      return lookup;
    }
    names.push_back(lookup.table().spec().name);
  }
  refuse("{}: the job has no [tables.{}]{}", where, name, suggest(name, names));
}

// A recording holds the addresses of one of the two routes.
Replayer::Shape Embeddings::layout_of(const Batch& batch) const {
  Replayer::Shape layout = batch.layout();
  layout.push_back(current_);
  for (const Lookup& lookup : lookups_) {
    for (const IdSource& source : lookup.sources()) {
      layout.push_back(source.count(batch));
    }
  }
  return layout;
}

void Embeddings::run_step(const std::function<void()>& work) {
  const bool replays = route().hops() == 0 && batch_->slices.size() <= 1;
  replays ? step_replayer_.run(layout_of(*batch_), work) : work();
}

void Embeddings::prepare_route(Route& route, const Batch& batch, bool training) {
  std::vector<Route::Request> requests;
  requests.reserve(lookups_.size());
  for (const Lookup& lookup : lookups_) {
    requests.push_back(lookup.request(batch, training));
  }
  route.prepare(std::move(requests));
}

void Embeddings::start_route(Route& route, const Batch& batch, bool training, bool counts) {
  std::vector<FeatureIds> features;
  for (Index table = 0; table < count_of(lookups_); ++table) {
    lookups_[table].ask(batch, training, route.stage(0).ids(table), route.stage(0).occurrences(table),
                        features);
  }
  copy_feature_ids(device_, batch, features);
  for (Index table = 0; !counts && table < count_of(lookups_); ++table) {
    cancel_occurrences(device_, route.stage(0).occurrences(table), route.stage(0).positions(table));
  }
  route.start();
}

void Embeddings::start_route_ahead(const Batch& next) {
  Route& route = routes_[1 - current_];
  prepare_route(route, next, true);
  const auto start = [&] {
    start_route(route, next, true);
  };
  device_.branch(Stream::routing,
                 [&] { route.hops() == 0 ? route_replayer_.run(layout_of(next), start) : start(); });
  ahead_ = &next;
  step_ahead_ = next.step;
}

std::vector<DistinctIds> Embeddings::owned_ids(const Route& route) const {
  std::vector<DistinctIds> ids;
  ids.reserve(lookups_.size());
  for (Index table = 0; table < count_of(lookups_); ++table) {
    ids.push_back(route.distinct(route.hops(), table));
  }
  return ids;
}

void Embeddings::begin_step(const Batch& batch, bool training, const Batch* next) {
  device_.join(Stream::routing);
  device_.join(Stream::census);
  if (training && ahead_ == &batch && step_ahead_ == batch.step) {
    current_ = 1 - current_;
  } else {
    prepare_route(routes_[current_], batch, training);
    start_route(routes_[current_], batch, training);
  }
  routes_[current_].finish();
  if (training) {
    ahead_ = nullptr;
  }
  if (training && next != nullptr && settings_.ahead) {
    start_route_ahead(*next);
  }
  place_rows(batch, training);
}

void Embeddings::begin_counted_step(const Batch& batch) {
  device_.join(Stream::routing);
  device_.join(Stream::census);
  ahead_ = nullptr;
  prepare_route(routes_[current_], batch, true);
  start_route(routes_[current_], batch, true, false);
  routes_[current_].finish();
  place_rows(batch, true);
}

void Embeddings::place_rows(const Batch& batch, bool training) {
  batch_ = &batch;
  training_ = training;
  training ? shards_.admit(owned_ids(route()), batch) : shards_.find(owned_ids(route()));
  for (Index table = 0; table < count_of(lookups_); ++table) {
    flows_[table].prepare(batch, training, route(), shards_.placed(table));
    bytes_sent_[table] += training ? route().bytes_sent(table) : 0;
  }
  if (training && route().hops() == 0) {
    prefetch();
  }
}

void Embeddings::prefetch() {
  if (ahead_ != nullptr && shards_.has_caches()) {
    device_.branch(Stream::routing, [&] { shards_.prefetch(owned_ids(routes_[1 - current_])); });
  }
}

// NCCL runs a communicator's operations in the order of their calls. From here, the ids follow this step's
// rows, and need not wait for its gradients.
void Embeddings::route_ahead() {
  const Span span(Span::Kind::tables, "route the next ids");
  if (ahead_ != nullptr && route().hops() > 0) {
    device_.carry_on(Stream::routing, [&] { routes_[1 - current_].finish(); });
    prefetch();
  }
}

void Embeddings::exchange(int hop, bool gradients) {
  Exchange messages;
  for (std::size_t table = 0; table < flows_.size(); ++table) {
    if (!gradients) {
      flows_[table].plan_row_exchange(hop, messages);
    } else if (flows_[table].learns()) {
      flows_[table].plan_gradient_exchange(hop, messages);
    }
    const Index bytes = messages.take_outgoing_bytes(group_.rank());
    bytes_sent_[table] += training_ ? bytes : 0;
  }
  messages.run(group_.device());
}

void Embeddings::forward() {
  const Span span(Span::Kind::tables, "look up rows");
  bring_rows();
  if (training_) {
    prepare_backward();
  }
  write_outputs();
}

void Embeddings::forward_without_gradients() {
  bring_rows();
  write_outputs();
}

void Embeddings::bring_rows() {
  std::vector<RowStart> starts;
  for (const RowFlow& flow : flows_) {
    if (flow.starts_rows()) {
      starts.push_back(flow.start());
    }
  }
  start_rows(device_, starts);
  for (int hop = route().hops() - 1; hop >= 0; --hop) {
    std::vector<RowGather> replies;
    for (RowFlow& flow : flows_) {
      replies.push_back(flow.replies(hop));
      flow.pass_presence(hop);
    }
    gather_rows(device_, replies, settings_.tuned);
    exchange(hop, false);
  }
}

void Embeddings::prepare_backward(double rate_factor) {
  for (std::size_t table = 0; table < rules_.size(); ++table) {
    rules_[table].schedule.peak = rate_factor * lookups_[table].table().spec().rule.schedule.peak;
  }
  device_.branch(Stream::tables, [&] {
    std::vector<FeatureTerms> terms;
    for (RowFlow& flow : flows_) {
      flow.serve_sources(settings_.tuned);
      flow.plan_terms(terms);
    }
    list_feature_terms(device_, *batch_, terms);
    compute_coefficients(device_, rules_, batch_->facts, coefficients_.data());
  });
}

void Embeddings::write_outputs() {
  std::vector<RowGather> outputs;
  for (const RowFlow& flow : flows_) {
    flow.plan_features(outputs);
  }
  gather_rows(device_, outputs, settings_.tuned);
}

void Embeddings::plan_sums(int stage) {
  sums_.clear();
  for (const RowFlow& flow : flows_) {
    if (flow.learns()) {
      sums_.push_back(flow.sum_at(stage));
    }
  }
}

void Embeddings::plan_updates() {
  auto sum = sums_.begin();
  for (std::size_t table = 0; table < flows_.size(); ++table) {
    if (flows_[table].learns()) {
      (sum++)->update = flows_[table].update(coefficients_.data() + table);
    }
  }
}

void Embeddings::backward() {
  const Span span(Span::Kind::tables, "send gradients");
  device_.join(Stream::grouping);
  device_.join(Stream::tables);
  for (int hop = 0; hop < route().hops(); ++hop) {
    plan_sums(hop);
    sum_rows(device_, sums_, settings_.tuned);
    exchange(hop, true);
  }
}

void Embeddings::update() {
  const Span span(Span::Kind::tables, "update rows");
  plan_sums(route().hops());
  plan_updates();
  sum_rows(device_, sums_, settings_.tuned);
}

std::span<const RowGradients> Embeddings::sum_gradients() {
  plan_sums(route().hops());
  gradients_.clear();
  auto sum = sums_.begin();
  for (Index table = 0; table < count_of(flows_); ++table) {
    if (!flows_[table].learns()) {
      continue;
    }
    const Tensor summed = flows_[table].room_for_sums();
    (sum++)->out = Rows::of(summed);
    if (lookups_[table].is_original()) {
      const DistinctIds& ids = shards_.placed(table).ids;
      gradients_.push_back({summed, ids.live, ids.ids});
    }
  }
  sum_rows(device_, sums_, settings_.tuned);
  return gradients_;
}

void Embeddings::update(const ClipFactor& clip) {
  const Span span(Span::Kind::tables, "update rows");
  plan_updates();
  update_rows(device_, sums_, clip);
}

void Embeddings::end_step() {
  const Span span(Span::Kind::tables, "evict idle ids");
  shards_.evict_idle(batch_->step);
}

}  // namespace shoal
