#pragma once

#include "shoal/framework/array.h"

namespace shoal {

// The memory that an `Array` ends up with, if it is given these sizes in turn.
class Growth {
 public:
  void see(Index bytes) { capacity_ = bytes > capacity_ ? grown_capacity(capacity_, bytes) : capacity_; }
  Index bytes() const { return capacity_; }

 private:
  Index capacity_ = 0;
};

}  // namespace shoal
