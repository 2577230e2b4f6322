// What one rank sends and receives under a reshard's plan.
#pragma once

#include <optional>

#include "shoal/framework/reshard_plan.h"

namespace shoal {

// Replaces a rank's piece. All messages of a round are posted together. None is empty, and one may be from
// the rank to itself.
struct ReshardRound {
  struct Message {
    int peer = 0;
    Extent extent;  // Along its side's dim.
  };

  struct Side {
    static constexpr int kWhole = -1;

    std::vector<Index> shape{0};  // Of the piece.
    int dim = kWhole;             // Along which the messages cut it, unless each is all of it.
    std::vector<Message> messages;

    Index elements(const Message& message) const;
  };

  Side sent;
  Side received;
  // If set, the new piece is the reduction of what arrives, in order, or its identity if nothing does.
  std::optional<ReduceType> reduction;
};

// `shape` is the whole tensor's. A step that is no work for this rank may take no round.
std::vector<ReshardRound> reshard_rounds(const ReshardPlan& plan, std::span<const Index> shape, int rank);

// How many elements `rank` sends to others.
Index reshard_traffic(const ReshardPlan& plan, std::span<const Index> shape, int rank);

}  // namespace shoal
