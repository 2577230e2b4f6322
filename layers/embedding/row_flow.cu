#include <numeric>

#include "shoal/framework/launch.h"
#include "shoal/layers/embedding/row_flow.h"

namespace shoal {
namespace {

constexpr Index kPresenceBytes = sizeof(std::int32_t);

struct Pick {
  const std::int32_t* from;
  const std::int32_t* index;
  std::int32_t* to;

  SHOAL_HOST_DEVICE void operator()(Index i) const { to[i] = from[index[i]]; }
};

}  // namespace

RowFlow::RowFlow(Lookup& lookup, Index number, const Group& group)
    : lookup_(lookup),
      table_(lookup.table()),
      number_(number),
      group_(group),
      terms_(table_.device()),
      source_rows_(table_.device()),
      source_gradients_(table_.device()),
      summed_(table_.device()) {}

bool RowFlow::has_one_plain_feature() const {
  return lookup_.features().size() == 1 && !lookup_.features().front().pools();
}

void RowFlow::prepare(const Batch& batch, bool training, const Route& route, const Placed& placed) {
  batch_ = &batch;
  training_ = training;
  route_ = &route;
  placed_ = placed;
  starts_ = lookup_.starts(batch, training);
  const TableSpec& spec = table_.spec();
  const auto load = [&](std::deque<Cargo>& cargoes, int hop, Index rows) {
    Cargo& cargo = hop < count_of(cargoes) ? cargoes[hop] : cargoes.emplace_back(table_.device());
    cargo.bytes.resize(rows * spec.dim * size_of(spec.wire));
    cargo.presence.resize(reports_presence() ? rows : 0);
  };
  for (int hop = 0; hop < route.hops(); ++hop) {
    load(sent_, hop, route.distinct(hop, number_).capacity);
    load(received_, hop, route.stage(hop + 1).positions(number_));
  }
  terms_.resize(learns() && !has_one_plain_feature() ? starts_[lookup_.features().size()] : 0);
  if (training && !lookup_.sources().empty()) {
    answer_sources();
  }
}

void RowFlow::answer_sources() {
  const DistinctIds ids = route_->distinct(0, number_);
  Lookup::Answer answer{source_rows_.resize_packed(ids.capacity, table_.spec().dim), ids.live};
  answer.gradients = source_gradients_.resize_packed(ids.capacity, table_.spec().dim);
  for (std::size_t i = lookup_.features().size(); i + 1 < starts_.size(); ++i) {
    answer.row_of.push_back(route_->stage(0).index_of(number_) + starts_[i]);
  }
  if (reports_presence()) {
    answer.presence = route_->hops() == 0 ? placed_.places : sent_.front().presence.data();
  }
  lookup_.set_answer(std::move(answer));
}

Rows RowFlow::on_wire(const Cargo& cargo) const {
  return Rows::packed(cargo.bytes.data(), table_.spec().dim, table_.spec().wire);
}

// The one buffer, if there is such, that has a row for each position at the owner.
Rows RowFlow::copy_of_fresh_rows() const {
  const int hop = route_->hops() - 1;
  if (hop >= 0) {
    return route_->spreads(hop, number_) ? Rows{} : on_wire(received_[hop]);
  }
  return has_one_plain_feature() && lookup_.sources().empty() ? Rows::of(lookup_.features().front().output())
                                                              : Rows{};
}

RowStart RowFlow::start() const {
  return {&table_, table_.working_rows(), placed_, copy_of_fresh_rows()};
}

// Of a stage's distinct rows, which at the owner are read straight from the table.
RowGather RowFlow::gather_from(int stage, const Rows& to, Index count) const {
  if (stage < route_->hops()) {
    return {on_wire(sent_[stage]), to, count};
  }
  RowGather gather{table_.working_rows().weights, to, count, nullptr, placed_.places};
  if (starts_rows() && copy_of_fresh_rows().present()) {
    gather.copied = placed_.fresh;
    gather.first_positions = placed_.ids.first_positions;
  }
  return gather;
}

// A replicated table answers this rank's own part of the ids alone, and sends nothing.
RowGather RowFlow::replies(int hop) const {
  const std::vector<Index>& received = route_->traffic(hop, number_).received;
  const bool own_part = route_->spreads(hop, number_);
  RowGather gather =
      own_part ? gather_from(hop + 1, on_wire(sent_[hop]), received[group_.rank()])
               : gather_from(hop + 1, on_wire(received_[hop]), route_->stage(hop + 1).positions(number_));
  const Index first =
      own_part ? std::accumulate(received.begin(), received.begin() + group_.rank(), Index{0}) : 0;
  gather.index = route_->stage(hop + 1).index_of(number_) + first;
  return gather;
}

void RowFlow::pass_presence(int hop) {
  if (reports_presence()) {
    const RowGather rows = replies(hop);
    const std::int32_t* known = hop + 1 == route_->hops() ? placed_.places : sent_[hop + 1].presence.data();
    const Cargo& cargo = route_->spreads(hop, number_) ? sent_[hop] : received_[hop];
    for_each(table_.device(), rows.count, Pick{known, rows.index, cargo.presence.data()});
  }
}

void RowFlow::plan_row_exchange(int hop, Exchange& messages) const {
  if (route_->spreads(hop, number_)) {
    return;
  }
  const Route::Traffic& traffic = route_->traffic(hop, number_);
  const Index pitch = on_wire(sent_[hop]).pitch;
  messages.send(received_[hop].bytes.data(), traffic.received, pitch);
  messages.receive(sent_[hop].bytes.data(), traffic.sent, pitch);
  if (reports_presence()) {
    messages.send(received_[hop].presence.data(), traffic.received, kPresenceBytes);
    messages.receive(sent_[hop].presence.data(), traffic.sent, kPresenceBytes);
  }
}

void RowFlow::plan_features(std::vector<RowGather>& gathers) const {
  for (std::size_t i = 0; i < lookup_.features().size(); ++i) {
    const Feature& feature = lookup_.features()[i];
    RowGather gather = gather_from(0, Rows::of(feature.output()),
                                   feature.pools() ? batch_->jagged.tokens : feature.positions(*batch_));
    gather.index = route_->stage(0).index_of(number_) + starts_[i];
    if (feature.pools()) {
      gather.offsets = batch_->bags[feature.field].offsets;
      gather.weights = batch_->bags[feature.field].weights;
      gather.mean = feature.mean;
    }
    gathers.push_back(gather);
  }
}

void RowFlow::serve_sources(bool tuned) {
  if (lookup_.sources().empty()) {
    return;
  }
  const RowGather gather = gather_from(0, Rows::of(source_rows_.view()), source_rows_.view().rows);
  gather_rows(table_.device(), {&gather, 1}, tuned);
  source_gradients_.clear();
  for (const IdSource& source : lookup_.sources()) {
    if (source.rows_arrived) {
      source.rows_arrived();
    }
  }
}

void RowFlow::plan_terms(std::vector<FeatureTerms>& features) const {
  for (std::size_t i = 0; terms_.size() > 0 && i < lookup_.features().size(); ++i) {
    features.push_back({&lookup_.features()[i], terms_.data() + starts_[i]});
  }
}

RowSum RowFlow::sum_at(int stage) const {
  const DistinctIds ids = route_->distinct(stage, number_);
  RowSum sum{route_->groups(stage, number_), ids.capacity, ids.live};
  if (stage > 0) {
    sum.terms = on_wire(received_[stage - 1]);
  } else {
    sum.terms = Rows::of(!lookup_.features().empty() ? lookup_.features().front().gradient()
                                                     : source_gradients_.view());
    sum.listed = has_one_plain_feature() ? nullptr : terms_.data();
    const bool has_base = !lookup_.sources().empty() && !lookup_.repeats_sources();
    sum.base = has_base ? source_gradients_.view().row<float>(0) : nullptr;
  }
  if (stage < route_->hops()) {
    sum.out = on_wire(sent_[stage]);
  } else {
    sum.places = placed_.places;
  }
  return sum;
}

void RowFlow::plan_gradient_exchange(int hop, Exchange& messages) const {
  const Route::Traffic& traffic = route_->traffic(hop, number_);
  const Index pitch = on_wire(sent_[hop]).pitch;
  if (route_->spreads(hop, number_)) {
    messages.send_to_all(sent_[hop].bytes.data(), sent_[hop].bytes.size(), group_.size());
  } else {
    messages.send(sent_[hop].bytes.data(), traffic.sent, pitch);
  }
  messages.receive(received_[hop].bytes.data(), traffic.received, pitch);
}

RowUpdate RowFlow::update(const StepCoefficients* coefficients) const {
  return {Updater(table_.spec().rule), coefficients, table_.working_rows(), placed_.ids.ids,
          table_.key().with("rounding")};
}

}  // namespace shoal
