#pragma once

#include "shoal/framework/draws.h"
#include "shoal/layers/embedding/lookup.h"

namespace shoal {

// Negatives that all tokens of a step share, on every rank: first some that are drawn uniformly from the
// catalogue, and then the targets of some random tokens of the global batch. Both are drawn with replacement.
class SharedNegatives {
 public:
  // A negative, as the loss sees it.
  struct Found {
    const std::int32_t* rows;  // Of the lookup's answer; kNone if the table has none.
    const float* log_counts;
  };

  // Without `corrects`, all log counts are 0.
  SharedNegatives(Lookup& lookup, RandomKey key, Index uniform, Index in_batch, bool corrects);
  SharedNegatives(const SharedNegatives&) = delete;
  SharedNegatives& operator=(const SharedNegatives&) = delete;
  ~SharedNegatives() = default;

  Index count() const { return uniform_ + in_batch_; }

  // Both follow the lookup, and give the logarithm of how often each id is to be expected among the
  // negatives.
  Found find_negatives(const Batch& batch);
  Found find_targets(const Id* ids, const std::int32_t* row_of, Index tokens);

 private:
  struct Room {
    Array<std::int32_t> rows;
    Array<float> log_counts;
  };

  void draw(const Batch& batch, Id* ids, std::int32_t* occurrences) const;
  Found find(const Id* ids, const std::int32_t* row_of, Index count, Room& room) const;

  Device& device_;
  Lookup& lookup_;
  RandomKey key_;
  Index uniform_, in_batch_;
  bool corrects_;
  int source_ = 0;
  Array<Id> ids_;
  Room of_negatives_, of_targets_;
};

}  // namespace shoal
