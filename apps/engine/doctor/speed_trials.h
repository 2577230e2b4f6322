// Timing a fabric of two or more ranks.
#pragma once

#include <optional>

#include "shoal/engine/doctor/fabric.h"
#include "shoal/engine/doctor/finding.h"

namespace shoal::doctor {

// A tournament in which every two ranks meet once, and no rank has two partners in a round.
int count_rounds(int ranks);
std::optional<int> partner_in_round(int rank, int ranks, int round);

struct Link {
  int peer = 0;
  double latency = 0;    // Seconds, one way.
  double bandwidth = 0;  // Bytes a second, each way while both are in use.
};

// Collective. This rank's links to all others. The pairs of a round are timed together, as training loads
// them.
std::vector<Link> time_links(const Fabric& fabric);

// Collective. The bus bandwidths of an all-reduce and an all-to-all, as NCCL's own tests define them.
Finding time_collectives(const Fabric& fabric);

}  // namespace shoal::doctor
