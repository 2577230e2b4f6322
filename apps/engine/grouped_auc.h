#pragma once

#include <deque>
#include <span>

#include "shoal/comm/communicator.h"

namespace shoal {

// The mean of the exact AUCs of groups of rows, each group counting by the weight of its rows. Groups with
// one label are left out. A group's rows all go to one rank, which holds 16 bytes for each.
class GroupedAuc {
 public:
  struct Row {
    Id group = 0;
    float score = 0;
    float signed_weight = 0;  // Negative for label 0, and never zero.
  };

  // Both are collective.
  void add(std::span<const Row> rows, Communicator& ranks);
  // NaN if no group has both labels, or a score is not a number.
  double finish(Communicator& ranks);

 private:
  std::deque<Row> rows_;  // A vector would need three times the memory while it grows.
};

}  // namespace shoal
