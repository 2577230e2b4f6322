#pragma once

#include <optional>

#include "shoal/comm/installation.h"
#include "shoal/comm/world.h"
#include "shoal/engine/doctor/finding.h"
#include "shoal/framework/device.h"

namespace shoal::doctor {

// Where a rank runs, and on what.
struct RankFacts {
  std::string host;
  int first_of_host = 0;  // The lowest rank that shares its memory. Names need not tell hosts apart.
  std::vector<int> cpus;
  int threads = 1;

  std::string device;
  Index memory_bytes = 0;
  int visible_gpus = 0;
  std::string gpu_obstacle;  // If it sees none.
  std::optional<GpuInstallation> gpu;
};

// In the order of the ranks.
using Roster = std::vector<RankFacts>;

// Collective, once the rank has its cores and its device.
Roster gather_roster(const World& world, const Device& device, const GpuCensus& gpus);

enum class Reach : std::uint8_t { within_hosts, across_hosts };

inline Reach reach_between(const Roster& roster, int rank, int peer) {
  return roster[rank].first_of_host == roster[peer].first_of_host ? Reach::within_hosts : Reach::across_hosts;
}

// The ranks of each host.
std::vector<std::vector<int>> hosts_of(const Roster& roster);

}  // namespace shoal::doctor
