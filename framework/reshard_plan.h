// The steps that give a tensor another distribution and keep its value.
#pragma once

#include "shoal/framework/placement.h"

namespace shoal {

struct ReshardStep {
  enum class Kind : std::uint8_t {
    // Along one axis, between replicate, shard and partial.
    r_to_s,
    s_to_r,
    s_to_s,
    p_to_r,
    p_to_s,
    r_to_p,
    // To another mesh, whose position j gets the piece of position j mod the source's size.
    move,
    // One slice along the axis keeps its pieces or, if they are partial there, gets their reduction.
    to_sub_mesh,
    // A broadcast along the axis.
    from_sub_mesh,
  };

  Kind kind;
  int axis;  // Of the larger mesh. A move has none.
  Distribution from;
  Distribution to;

  std::string to_string() const;  // As in "s_to_r(tensor)".
};

// Depends on no shape and no rank, so one plan serves every batch.
struct ReshardPlan {
  Distribution from;
  Distribution to;
  std::vector<ReshardStep> steps;
  Index divisor = 1;  // Of the result.

  std::string to_string() const;
};

ReshardPlan plan_reshard(const Distribution& from, const Distribution& to);

// Of a matrix on a mesh of one axis, whose process ids count from 0.
ReshardPlan plan_along_axis(Index ranks, Placement from, Placement to);

// From the gradient of a reshard's result, as it arrives, to that of each piece of the reshard's source. Each
// term of a sum gets the whole gradient, which is so replicated. Each term of an average gets an equal share,
// so there the gradient is a partial sum. Other reductions are refused.
ReshardPlan plan_reshard_backward(const Distribution& source, const Distribution& gradient);

}  // namespace shoal
