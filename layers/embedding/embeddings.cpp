#include "shoal/layers/embedding/embeddings.h"

#include "shoal/framework/error.h"

namespace shoal {

Lookup& Embeddings::add(TableSpec spec) {
  return lookups_.emplace_back(device_, std::move(spec), seed_, group_.rank(), group_.size());
}

Lookup* Embeddings::find(std::string_view name) {
  for (Lookup& lookup : lookups_) {
    if (lookup.table().spec().name == name) {
      return &lookup;
    }
  }
  return nullptr;
}

Lookup& Embeddings::chosen_by(Options& layer) {
  const std::string name = layer.text("table");
  if (Lookup* lookup = find(name)) {
    return *lookup;
  }
  std::vector<std::string> names;
  for (const Lookup& lookup : lookups_) {
    names.push_back(lookup.table().spec().name);
  }
  refuse("{}: the job has no [tables.{}]{}", layer.where("table"), name, suggest(name, names));
}

void Embeddings::prepare(bool training) {
  training_ = training;
  for (Lookup& lookup : lookups_) {
    lookup.prepare(training);
  }
}

void Embeddings::exchange_ids() {
  group_.device().await();
  std::vector<Index> mine;
  for (const Lookup& lookup : lookups_) {
    const std::vector<Index> counts = lookup.route_.counts_by_owner();
    mine.insert(mine.end(), counts.begin(), counts.end());
  }
  counts_.resize(mine.size() * group_.size());
  group_.host().all_gather(mine.data(), counts_.data(), count_of(mine) * Index{sizeof(Index)});

  Exchange messages;
  for (Index table = 0; table < count_of(lookups_); ++table) {
    std::vector<Index> sent;
    std::vector<Index> received;
    for (int peer = 0; peer < group_.size(); ++peer) {
      sent.push_back(counts(group_.rank(), table, peer));
      received.push_back(counts(peer, table, group_.rank()));
    }
    lookups_[table].plan_id_exchange(std::move(sent), std::move(received), messages);
  }
  group_.device().exchange(messages.sends, messages.receives);
}

void Embeddings::exchange(void (Lookup::*plan)(Exchange&)) {
  if (group_.size() == 1) {
    return;
  }
  Exchange messages;
  for (Lookup& lookup : lookups_) {
    (lookup.*plan)(messages);
  }
  group_.device().exchange(messages.sends, messages.receives);
}

void Embeddings::forward(const StepFacts* facts) {
  for (Lookup& lookup : lookups_) {
    lookup.route();
  }
  if (group_.size() > 1) {
    exchange_ids();
  }
  for (Lookup& lookup : lookups_) {
    lookup.serve(facts);
  }
  exchange(&Lookup::plan_row_exchange);
  if (training_) {
    device_.branch(Stream::tables, [&] {
      for (Lookup& lookup : lookups_) {
        lookup.announce_rows();
        lookup.table().begin_step(facts);
      }
    });
  }
}

std::span<const RowGradients> Embeddings::backward() {
  device_.join(Stream::grouping);
  device_.join(Stream::tables);
  exchange(&Lookup::plan_gradient_exchange);
  gradients_.clear();
  for (Lookup& lookup : lookups_) {
    gradients_.push_back(lookup.sum_at_owner());
  }
  return gradients_;
}

void Embeddings::update(const ClipFactor& clip) {
  for (std::size_t table = 0; table < lookups_.size(); ++table) {
    lookups_[table].table().update(gradients_[table], clip);
  }
}

}  // namespace shoal
