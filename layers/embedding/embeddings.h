#pragma once

#include <deque>

#include "shoal/comm/group.h"
#include "shoal/layers/embedding/lookup.h"

namespace shoal {

// The model-parallel tables of a job. Each id's row lives on one rank, and all tables share one exchange
// of counts, one of ids, one of rows and one of gradients a step.
//
// A step is `prepare`, `forward`, and in training `backward` and `update`; every rank of the group takes
// part, with or without ids. On one rank only `prepare` touches the host, so the rest can be recorded.
class Embeddings {
 public:
  Embeddings(Device& device, Group& group, RandomKey seed) : device_(device), group_(group), seed_(seed) {}

  Lookup& add(TableSpec spec);
  std::deque<Lookup>& all() { return lookups_; }
  // Null if there is no such table.
  Lookup* find(std::string_view name);
  // The table that a layer's `table` key names.
  Lookup& chosen_by(Options& layer);

  void prepare(bool training);
  void forward(const StepFacts* facts);
  // Brings the gradients to the owners and sums them there.
  std::span<const RowGradients> backward();
  void update(const ClipFactor& clip);

  // counts(sender, table, owner): the distinct ids that went each way in the last `forward` on several ranks.
  Index counts(int sender, Index table, int owner) const {
    return counts_[(sender * count_of(lookups_) + table) * group_.size() + owner];
  }

 private:
  void exchange_ids();
  void exchange(void (Lookup::*plan)(Exchange&));

  Device& device_;
  Group& group_;
  RandomKey seed_;
  std::deque<Lookup> lookups_;
  bool training_ = false;
  std::vector<Index> counts_;
  std::vector<RowGradients> gradients_;
};

}  // namespace shoal
