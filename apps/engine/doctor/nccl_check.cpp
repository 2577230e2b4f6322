#include "shoal/engine/doctor/nccl_check.h"

#include <fmt/ranges.h>

#include <algorithm>

namespace shoal::doctor {
namespace {

constexpr const char* kCheck = "nccl.transport";

// Empty if the transports are the fast ones for their reach.
std::string advice_on(const std::vector<std::string>& transports, Reach reach) {
  const auto any_has = [&](std::string_view word) {
    return std::ranges::any_of(transports,
                               [&](const std::string& name) { return name.find(word) != name.npos; });
  };
  if (reach == Reach::within_hosts) {
    if (any_has("NET/")) {
      return "The network is slow for this. Give each rank a GPU of its own, and the ranks of a host one "
             "/dev/shm.";
    }
    return any_has("SHM")
               ? "SHM goes through the host's memory. See whether nvidia-smi topo -p2p r allows P2P, and "
                 "that NCCL_P2P_DISABLE is not set."
               : "";
  }
  if (any_has("NET/Socket")) {
    return "This is plain TCP. If the hosts have InfiniBand or RoCE, check ibv_devinfo and NCCL_IB_HCA; if "
           "not, "
           "name the fastest interface in NCCL_SOCKET_IFNAME.";
  }
  const bool is_staged = std::ranges::any_of(transports, [](const std::string& name) {
    return name.find("NET/") != name.npos && name.find("GDRDMA") == name.npos;
  });
  return is_staged ? "Without GDRDMA, data pass through the host's memory. Load nvidia-peermem, and see with "
                     "nvidia-smi topo -m that each GPU has a network card near it."
                   : "";
}

}  // namespace

Finding judge_nccl_version(const Roster& roster) {
  std::vector<std::string> versions;
  for (const RankFacts& rank : roster) {
    versions.push_back(rank.gpu->nccl);
  }
  if (all_agree(versions)) {
    return {Status::ok, "nccl", "version " + versions.front()};
  }
  return {Status::failed, "nccl", "the versions differ: " + by_rank(versions),
          "Load the same NCCL on every host; mpirun -x LD_LIBRARY_PATH passes yours on."};
}

std::string name_transports(const std::set<NcclConnection>& connections, const Roster& roster, Reach reach) {
  const auto is_rank = [&](int rank) {
    return rank >= 0 && rank < count_of(roster);
  };
  std::set<std::string> names;
  for (const auto& [from, to, transport] : connections) {
    if (is_rank(from) && is_rank(to) && reach_between(roster, from, to) == reach) {
      names.insert(transport);
    }
  }
  return fmt::to_string(fmt::join(names, " + "));
}

Findings judge_transports(const std::vector<std::string>& transports, const Roster& roster, Reach reach) {
  const std::size_t hosts = hosts_of(roster).size();
  if (reach == Reach::within_hosts ? hosts == roster.size() : hosts == 1) {
    return {};
  }
  const char* where = reach == Reach::within_hosts ? "within hosts" : "across hosts";
  const std::string names = all_agree(transports) ? transports.front() : by_rank(transports);
  if (names.empty()) {
    return {{Status::warning, kCheck, fmt::format("{}: NCCL's log does not name it", where),
             "Train with NCCL_DEBUG=INFO, and read the log yourself."}};
  }
  const std::string advice = advice_on(transports, reach);
  return {
      {advice.empty() ? Status::ok : Status::warning, kCheck, fmt::format("{}: {}", where, names), advice}};
}

}  // namespace shoal::doctor
