#pragma once

#include <algorithm>

#include "shoal/framework/placement.h"

namespace shoal {

// Cuts each epoch into global batches, of which the last may be short.
class BatchCursor {
 public:
  struct Position {
    Index epoch = 0;  // Whole epochs done.
    Index sample = 0;
  };

  BatchCursor(Index samples, Index batch_size) : samples_(samples), batch_size_(batch_size) {}

  Index samples() const { return samples_; }
  const Position& position() const { return position_; }
  void seek(const Position& position) { position_ = position; }

  // Moves past the next batch, and returns its places in its epoch.
  Extent advance() {
    const Extent places{position_.sample, std::min(position_.sample + batch_size_, samples_)};
    position_ =
        places.end == samples_ ? Position{position_.epoch + 1, 0} : Position{position_.epoch, places.end};
    return places;
  }

  // How many batches are left until `epochs` epochs are done.
  Index batches_until(Index epochs) const {
    if (position_.epoch >= epochs) {
      return 0;
    }
    return ceil_div(samples_ - position_.sample, batch_size_) +
           (epochs - position_.epoch - 1) * ceil_div(samples_, batch_size_);
  }

 private:
  Index samples_;
  Index batch_size_;
  Position position_;
};

}  // namespace shoal
