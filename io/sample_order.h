#pragma once

#include <span>
#include <vector>

#include "shoal/framework/random.h"

namespace shoal {

// Which samples make up each global batch. It depends on the seed and on nothing about the ranks.
class SampleOrder {
 public:
  struct Position {
    Index epoch = 0;  // Whole epochs done.
    Index sample = 0;
  };

  SampleOrder(Index samples, Index batch_size, bool shuffle, RandomKey seed)
      : samples_(samples), batch_size_(batch_size), shuffle_(shuffle), key_(seed.with("order")) {}

  const Position& position() const { return position_; }
  void seek(const Position& position) { position_ = position; }

  // The last batch of an epoch may be short. Valid until the next call.
  std::span<const Index> next_batch();

  // How many batches are left until `epochs` epochs are done.
  Index batches_until(Index epochs) const;

 private:
  void arrange_epoch();

  Index samples_;
  Index batch_size_;
  bool shuffle_;
  RandomKey key_;
  Position position_;
  Index arranged_epoch_ = -1;
  std::vector<Index> order_;
};

}  // namespace shoal
