#pragma once

#include <span>

#include "shoal/comm/cpu_binding.h"
#include "shoal/comm/cpu_topology.h"

namespace shoal {

struct CoreShare {
  CpuSet cpus;  // To be bound to.
  int threads = 1;
};

// The share of `rank`, given the binding of every rank of its node. A pure function.
//
// If all have the default binding, each gets a run of neighbouring cores with all their hardware threads;
// single hardware threads if there are more ranks than cores; and all CPUs if there are more ranks than
// those. Otherwise each keeps its CPUs, and runs as many threads as it would have got of them.
CoreShare divide_cores(const CpuTopology& topology, std::span<const RankBinding> bindings, int rank);

}  // namespace shoal
