#include <algorithm>
#include <limits>
#include <numeric>

#include "shoal/framework/launch.h"
#include "shoal/layers/embedding/lookup.h"

namespace shoal {
namespace {

struct Pick {
  const std::int32_t* from;
  const std::int32_t* index;
  std::int32_t* to;

  SHOAL_HOST_DEVICE void operator()(Index i) const { to[i] = from[index[i]]; }
};

// One message for each peer, cut from an array that is in peer order.
void cut(std::vector<Transfer>& transfers, const void* data, const std::vector<Index>& counts,
         Index item_bytes) {
  auto* next = static_cast<std::byte*>(const_cast<void*>(data));
  for (int peer = 0; peer < count_of(counts); ++peer) {
    transfers.push_back({peer, next, counts[peer] * item_bytes});
    next += counts[peer] * item_bytes;
  }
}

Index row_bytes(const Tensor& rows) {
  return rows.stride * size_of(rows.type);
}

}  // namespace

Lookup::Lookup(Device& device, TableSpec spec, RandomKey seed, int rank, int ranks)
    : device_(device),
      table_(device, std::move(spec), seed),
      rank_(rank),
      ranks_(ranks),
      catalogue_(device),
      ids_(device),
      occurrences_(device),
      route_(device, ranks),
      rows_(device),
      gradients_(device),
      received_ids_(device),
      received_occurrences_(device),
      merger_(device),
      slots_(device),
      received_slots_(device),
      replies_(device),
      senders_(device),
      summed_(device) {}

void Lookup::set_catalogue(const std::vector<Id>& ids) {
  catalogue_.assign(ids);
  std::vector<Id> mine;
  std::copy_if(ids.begin(), ids.end(), std::back_inserter(mine), [&](Id id) { return owns(id); });
  table_.add_ids(mine);
}

int Lookup::add_source(IdSource source) {
  sources_.push_back(std::move(source));
  starts_.push_back(0);
  return static_cast<int>(sources_.size()) - 1;
}

bool Lookup::counts_tokens() const {
  return std::any_of(sources_.begin(), sources_.end(),
                     [](const IdSource& source) { return source.counts_tokens; });
}

Index Lookup::most_distinct() const {
  return training_ && !is_open() ? catalogue_.size() : std::numeric_limits<Index>::max();
}

void Lookup::prepare(bool training) {
  training_ = training;
  for (std::size_t source = 0; source < sources_.size(); ++source) {
    starts_[source + 1] = starts_[source] + sources_[source].count();
  }
  const Index positions = starts_.back();
  const Index capacity = std::min(positions, most_distinct());
  ids_.resize(positions);
  occurrences_.resize(positions);
  rows_.resize_packed(capacity, table_.spec().dim);
  gradients_.resize_packed(training ? capacity : 0, table_.spec().dim);
  if (ranks_ == 1 && training && is_open()) {
    table_.expect_new_ids(capacity);
  }
}

void Lookup::route() {
  for (std::size_t source = 0; source < sources_.size(); ++source) {
    if (starts_[source + 1] > starts_[source]) {
      sources_[source].write(ids_.data() + starts_[source], occurrences_.data() + starts_[source]);
    }
  }
  route_.plan(ids_.data(), occurrences_.data(), ids_.size(), most_distinct());
}

void Lookup::plan_id_exchange(std::vector<Index> sent, std::vector<Index> received, Exchange& exchange) {
  sent_ = std::move(sent);
  received_ = std::move(received);
  const Index total = std::accumulate(received_.begin(), received_.end(), Index{0});
  cut(exchange.sends, route_.distinct().ids, sent_, sizeof(Id));
  cut(exchange.receives, received_ids_.resize(total), received_, sizeof(Id));
  cut(exchange.sends, route_.distinct().occurrences, sent_, sizeof(std::int32_t));
  cut(exchange.receives, received_occurrences_.resize(total), received_, sizeof(std::int32_t));
}

void Lookup::serve(const StepFacts* facts) {
  const Index received = received_ids_.size();
  if (ranks_ > 1) {
    merger_.run(received_ids_.data(), received_occurrences_.data(), received, most_distinct());
    if (training_ && is_open()) {
      table_.expect_new_ids(received);
    }
  }
  slots_.resize(owned().capacity);
  if (training_) {
    table_.admit(owned(), facts, slots_.data());
  } else {
    table_.find(owned(), slots_.data());
  }
  if (ranks_ == 1) {
    table_.gather(slots_.data(), owned().live, rows());
    return;
  }
  for_each(device_, received, Pick{slots_.data(), merger_.index_of(), received_slots_.resize(received)});
  table_.gather(received_slots_.data(), nullptr, replies_.resize_packed(received, table_.spec().dim));
}

void Lookup::plan_row_exchange(Exchange& exchange) {
  cut(exchange.sends, replies_.view().data, received_, row_bytes(rows()));
  cut(exchange.receives, rows().data, sent_, row_bytes(rows()));
}

void Lookup::announce_rows() {
  gradients_.clear();
  for (const IdSource& source : sources_) {
    if (source.rows_arrived) {
      source.rows_arrived();
    }
  }
  if (ranks_ > 1) {
    senders_.group(merger_.index_of(), merger_.positions(), owned().capacity);
  }
}

void Lookup::plan_gradient_exchange(Exchange& exchange) {
  cut(exchange.sends, row_gradients().data, sent_, row_bytes(rows()));
  cut(exchange.receives, replies_.view().data, received_, row_bytes(rows()));
}

RowGradients Lookup::sum_at_owner() {
  if (ranks_ == 1) {
    return {row_gradients(), owned().live, slots_.data()};
  }
  senders_.sum({replies_.view()}, {summed_.resize_packed(owned().capacity, table_.spec().dim)});
  return {summed_.view(), owned().live, slots_.data()};
}

}  // namespace shoal
