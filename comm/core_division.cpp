#include "shoal/comm/core_division.h"

#include <algorithm>

#include "shoal/framework/base.h"
#include "shoal/framework/error.h"

namespace shoal {
namespace {

// Where part `part` of `count` things begins. Parts differ by at most one, the larger first.
Index start_of_part(Index count, Index parts, Index part) {
  return part * (count / parts) + std::min(part, count % parts);
}

Index size_of_part(Index count, Index parts, Index part) {
  return start_of_part(count, parts, part + 1) - start_of_part(count, parts, part);
}

// Neighbours side by side. A CPU that the topology lacks is a core of its own.
std::vector<Cpu> ordered_cpus(const CpuTopology& topology, CpuSet pool) {
  std::vector<Cpu> cpus;
  for (const Cpu& cpu : topology.cpus) {
    if (pool.test(cpu.id)) {
      cpus.push_back(cpu);
      pool.reset(cpu.id);
    }
  }
  for (int id = 0; id < kMostCpus; ++id) {
    if (pool[id]) {
      cpus.push_back({.core = id, .id = id});
    }
  }
  std::sort(cpus.begin(), cpus.end());
  return cpus;
}

// Empty for the parts past the last CPU.
CpuSet part_of(const std::vector<Cpu>& cpus, Index parts, Index part) {
  std::vector<Index> core_starts;
  for (Index i = 0; i < count_of(cpus); ++i) {
    if (i == 0 || cpus[i].core != cpus[i - 1].core) {
      core_starts.push_back(i);
    }
  }
  const Index cores = count_of(core_starts);
  core_starts.push_back(count_of(cpus));

  const auto start = [&](Index of_part) {
    return parts <= cores ? core_starts[start_of_part(cores, parts, of_part)]
                          : start_of_part(count_of(cpus), parts, of_part);
  };
  CpuSet result;
  for (Index i = start(part); i < start(part + 1); ++i) {
    result.set(cpus[i].id);
  }
  return result;
}

}  // namespace

CoreShare divide_cores(const CpuTopology& topology, std::span<const RankBinding> bindings, int rank) {
  ensure(rank >= 0 && rank < count_of(bindings), "a node of {} ranks has no rank {}", bindings.size(), rank);
  const bool may_move = std::all_of(bindings.begin(), bindings.end(),
                                    [](const RankBinding& binding) { return binding.launcher.any(); });
  const auto pool_of = [&](Index of_rank) -> const CpuSet& {
    return may_move ? bindings[of_rank].launcher : bindings[of_rank].current;
  };

  const CpuSet& pool = pool_of(rank);
  Index sharers = 1;
  Index place = 0;
  for (Index other = 0; other < count_of(bindings); ++other) {
    if (other != rank && (pool_of(other) & pool).any()) {
      ++sharers;
      place += other < rank ? 1 : 0;
    }
  }

  const CpuSet part = part_of(ordered_cpus(topology, pool), sharers, place);
  auto threads = static_cast<Index>(part.count());
  if (topology.quota) {
    threads = std::min(threads, size_of_part(static_cast<Index>(*topology.quota), count_of(bindings), rank));
  }
  const bool pinned = may_move && sharers <= static_cast<Index>(pool.count());
  return {pinned ? part : pool, static_cast<int>(std::max<Index>(threads, 1))};
}

}  // namespace shoal
