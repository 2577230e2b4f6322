// The way that a message takes to another rank, directly or through a relay on the sender's node.
#pragma once

#include <span>
#include <vector>

#include "shoal/framework/base.h"

namespace shoal {

// hop[target] = the rank to which this one passes what is meant for `target`.
using Hop = std::vector<int>;

// No hop on one rank, and otherwise one.
std::vector<Hop> plan_direct_hops(int ranks);

// All that a node has for one target meets at one of its ranks, which alone sends it over the network. That
// is the rank with the target's place in its own node, so traffic stays on one rail. `nodes` has a number
// for each rank. Where nothing could meet, the plan is the direct one.
std::vector<Hop> plan_relayed_hops(std::span<const Index> nodes, int rank);

}  // namespace shoal
