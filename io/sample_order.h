#pragma once

#include <span>
#include <vector>

#include "shoal/framework/random.h"
#include "shoal/io/batch_cursor.h"

namespace shoal {

// Which samples make up each global batch. It depends on the seed and on nothing about the ranks.
class SampleOrder {
 public:
  // Saved with a run. Another order needs another number, and must keep this one for runs that have it.
  static constexpr Index kVersion = 1;

  SampleOrder(Index samples, Index batch_size, bool shuffle, RandomKey seed)
      : cursor_(samples, batch_size), shuffle_(shuffle), key_(seed.with("order")) {}

  BatchCursor& cursor() { return cursor_; }

  // The last batch of an epoch may be short. Valid until the next call.
  std::span<const Index> next_batch();

 private:
  BatchCursor cursor_;
  bool shuffle_;
  RandomKey key_;
  Index arranged_epoch_ = -1;
  std::vector<Index> order_;
};

template <class T>
void shuffle_in_place(std::span<T> values, RandomKey key) {
  for (Index i = count_of(values) - 1; i > 0; --i) {
    std::swap(values[i], values[key.below(i, i + 1)]);
  }
}

}  // namespace shoal
