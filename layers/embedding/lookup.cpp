#include "shoal/layers/embedding/lookup.h"

#include <algorithm>
#include <limits>

#include "shoal/layers/embedding/table_contents.h"

namespace shoal {

Lookup::Lookup(Table& table, int rank, int ranks)
    : table_(table), rank_(rank), ranks_(ranks), catalogue_(table.device()), shares_(table.device()) {}

bool Lookup::owns(Id id) const {
  const Sharding sharding = table_.spec().sharding;
  return sharding == Sharding::replicated || owner_of(id, ranks_, sharding) == rank_;
}

void Lookup::set_catalogue(const std::vector<Id>& ids, const std::vector<float>& shares) {
  catalogue_.assign(ids);
  if (!shares.empty()) {
    shares_.assign(shares);
  }
  if (table_.spec().keeps_every_id()) {
    std::vector<Id> mine;
    std::copy_if(ids.begin(), ids.end(), std::back_inserter(mine), [&](Id id) { return owns(id); });
    add_ids(table_, mine);
    table_.close();
  }
}

void Lookup::add_feature(Feature feature) {
  has_features_ = true;
  has_bags_ = has_bags_ || feature.is_bag;
  features_.push_back(std::move(feature));
}

void Lookup::localize(const std::function<bool(int)>& runs_layer, bool runs_losses,
                      TensorSplit along_tensor) {
  std::erase_if(features_, [&](const Feature& feature) { return !runs_layer(feature.layer); });
  if (!runs_losses) {
    sources_.clear();
  }
  along_tensor_ = along_tensor;
}

int Lookup::add_source(IdSource source) {
  has_sources_ = true;
  sources_.push_back(std::move(source));
  return static_cast<int>(sources_.size()) - 1;
}

std::vector<Index> Lookup::starts(const Batch& batch, bool training) const {
  std::vector<Index> starts{0};
  for (const Feature& feature : features_) {
    starts.push_back(starts.back() + feature.positions(batch));
  }
  for (const IdSource& source : sources_) {
    starts.push_back(starts.back() + (training ? source.count(batch) : 0));
  }
  return starts;
}

Route::Request Lookup::request(const Batch& batch, bool training) const {
  const std::vector<Index> first = starts(batch, training);
  const bool bounded = training && catalogue_.size() > 0;
  return {{first.back(), bounded ? catalogue_.size() : std::numeric_limits<Index>::max()},
          first[features_.size()],
          training && !table_.spec().frozen,
          table_.spec().sharding};
}

void Lookup::ask(const Batch& batch, bool training, Id* ids, std::int32_t* occurrences,
                 std::vector<FeatureIds>& features) const {
  const std::vector<Index> first = starts(batch, training);
  for (std::size_t i = 0; i + 1 < first.size(); ++i) {
    if (i < features_.size()) {
      features.push_back({&features_[i],
                          ids + first[i],
                          occurrences + first[i],
                          {along_tensor_, table_.spec().sharding, ranks_}});
    } else if (first[i + 1] > first[i]) {
      sources_[i - features_.size()].write(batch, ids + first[i], occurrences + first[i]);
    }
  }
  if (repeats_sources()) {
    const Index first_source = first[features_.size()];
    cancel_occurrences(table_.device(), occurrences + first_source, first.back() - first_source);
  }
}

}  // namespace shoal
