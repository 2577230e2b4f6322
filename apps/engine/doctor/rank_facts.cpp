#include "shoal/engine/doctor/rank_facts.h"

#include <map>

#include "shoal/comm/cores.h"
#include "shoal/comm/cpu_binding.h"
#include "shoal/comm/host_name.h"

namespace shoal::doctor {
namespace {

std::vector<int> members_of(const CpuSet& cpus) {
  std::vector<int> members;
  for (int cpu = 0; cpu < kMostCpus; ++cpu) {
    if (cpus[cpu]) {
      members.push_back(cpu);
    }
  }
  return members;
}

void gather_gpus(Communicator& ranks, Roster& roster) {
  GpuInstallation mine;
#if SHOAL_HAS_CUDA
  collectively(ranks, [&] { mine = gpu_installation(); });
#endif
  const std::vector<std::string> bus_ids = gather_texts(ranks, mine.bus_id);
  const std::vector<Index> free_bytes = all_gather(ranks, mine.free_bytes);
  const std::vector<std::string> drivers = gather_texts(ranks, mine.driver);
  const std::vector<std::string> nccls = gather_texts(ranks, mine.nccl);
  for (int rank = 0; rank < ranks.size(); ++rank) {
    roster[rank].gpu = GpuInstallation{bus_ids[rank], free_bytes[rank], drivers[rank], nccls[rank]};
  }
}

}  // namespace

Roster gather_roster(const World& world, const Device& device, const GpuCensus& gpus) {
  Communicator& ranks = world.all();
  int first_of_host = ranks.rank();
  world.node().all_reduce(&first_of_host, 1, DType::i32, Reduction::min);
  // OpenMP may have bound this thread to one of the rank's CPUs.
  roam_claimed_cores();

  const std::vector<std::string> hosts = gather_texts(ranks, host_name());
  const std::vector<int> firsts = all_gather(ranks, first_of_host);
  const std::vector<CpuSet> cpus = all_gather(ranks, affinity_of(0));
  const std::vector<int> threads = all_gather(ranks, claimed_threads());
  const std::vector<std::string> devices = gather_texts(ranks, device.is_cuda() ? device.name() : "CPU");
  const std::vector<Index> memories = all_gather(ranks, device.total_memory());
  const std::vector<int> visible_gpus = all_gather(ranks, gpus.count);
  const std::vector<std::string> obstacles = gather_texts(ranks, gpus.obstacle);

  Roster roster;
  for (int rank = 0; rank < ranks.size(); ++rank) {
    roster.push_back({hosts[rank], firsts[rank], members_of(cpus[rank]), threads[rank], devices[rank],
                      memories[rank], visible_gpus[rank], obstacles[rank]});
  }
  if (device.is_cuda()) {
    gather_gpus(ranks, roster);
  }
  return roster;
}

std::vector<std::vector<int>> hosts_of(const Roster& roster) {
  std::vector<std::vector<int>> hosts;
  std::map<int, std::size_t> places;
  for (int rank = 0; rank < count_of(roster); ++rank) {
    const auto [entry, is_new] = places.try_emplace(roster[rank].first_of_host, hosts.size());
    if (is_new) {
      hosts.emplace_back();
    }
    hosts[entry->second].push_back(rank);
  }
  return hosts;
}

}  // namespace shoal::doctor
