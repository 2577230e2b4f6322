#pragma once

#include "shoal/engine/cluster.h"
#include "shoal/layers/embedding/table_spec.h"

namespace shoal {

// What a distinct id costs on its way to its owner: itself and its occurrences.
constexpr Index kIdBytes = sizeof(Id) + sizeof(std::int32_t);

// Settles the tables whose sharding is "auto". It reads no data, so a plan and a run choose alike.
void choose_shardings(std::vector<TableSpec>& tables, int ranks, const Cluster& cluster);

}  // namespace shoal
