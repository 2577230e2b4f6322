#include "shoal/engine/doctor/placement_check.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "shoal/framework/wording.h"

namespace shoal::doctor {
namespace {

// CUDA itself takes up to this much of a GPU.
constexpr Index kOwnGpuBytes = Index{2} << 30;

// A remark for each rank, or none.
using Remarks = std::vector<std::string>;

void warn_of(Findings& findings, const char* check, const Remarks& remarks, const char* advice) {
  if (const std::string message = by_rank(remarks); !message.empty()) {
    findings.push_back({Status::warning, check, message, advice});
  }
}

void remark_on(Remarks& remarks, const std::vector<int>& ranks, const std::string& remark) {
  for (const int rank : ranks) {
    remarks[rank] = remark;
  }
}

Remarks crowded_cores(const Roster& roster) {
  Remarks remarks(roster.size());
  for (const std::vector<int>& host : hosts_of(roster)) {
    std::set<int> cpus;
    Index threads = 0;
    for (const int rank : host) {
      cpus.insert(roster[rank].cpus.begin(), roster[rank].cpus.end());
      threads += roster[rank].threads;
    }
    if (threads > count_of(cpus)) {
      remark_on(remarks, host, fmt::format("{} threads run on {}", threads, counted(count_of(cpus), "CPU")));
    }
  }
  return remarks;
}

// GPUs go by where they are plugged in, since a scheduler may show each rank its own as the first.
void judge_gpu_use(const Roster& roster, Findings& findings) {
  Remarks shared(roster.size());
  Remarks idle(roster.size());
  Remarks taken(roster.size());
  for (const std::vector<int>& host : hosts_of(roster)) {
    std::map<std::string, std::vector<int>> ranks_by_gpu;
    for (const int rank : host) {
      ranks_by_gpu[roster[rank].gpu->bus_id].push_back(rank);
    }
    if (const Index unused = roster[host.front()].visible_gpus - count_of(ranks_by_gpu); unused > 0) {
      remark_on(idle, host, fmt::format("the host has {} that no rank uses", counted(unused, "GPU")));
    }
    for (const auto& [bus_id, ranks] : ranks_by_gpu) {
      const RankFacts& first = roster[ranks.front()];
      const Index used = first.memory_bytes - first.gpu->free_bytes;
      if (ranks.size() > 1) {
        remark_on(shared, ranks, fmt::format("{} ranks share a GPU", ranks.size()));
      } else if (used > kOwnGpuBytes) {
        remark_on(taken, ranks, fmt::format("{} of the GPU are already in use", describe_bytes(used)));
      }
    }
  }
  warn_of(findings, "devices", shared, "Start one rank for each GPU: ranks that share one are far slower.");
  warn_of(findings, "devices", idle, "Start one rank for each GPU, as with mpirun --map-by ppr:N:node.");
  warn_of(findings, "devices", taken, "Look for other processes there with nvidia-smi.");
}

Findings judge_cpu_ranks(const Roster& roster) {
  Remarks obstacles;
  for (const RankFacts& rank : roster) {
    obstacles.push_back(rank.gpu_obstacle);
  }
  if (all_agree(obstacles)) {
    const std::string& obstacle = obstacles.front();
    return {{Status::ok, "devices", obstacle.empty() ? "CPUs" : "CPUs, as no GPU can be used: " + obstacle}};
  }
  return {{Status::warning, "devices", "CPUs, as some ranks cannot use a GPU: " + by_rank(obstacles),
           "Run nvidia-smi on their hosts and check CUDA_VISIBLE_DEVICES there, or leave them out."}};
}

}  // namespace

Findings judge_hosts(const Roster& roster) {
  const std::vector<std::vector<int>> hosts = hosts_of(roster);
  Remarks counts(roster.size());
  for (const std::vector<int>& host : hosts) {
    remark_on(counts, host, counted(count_of(host), "rank"));
  }
  Findings findings;
  if (all_agree(counts)) {
    findings.push_back({Status::ok, "hosts",
                        fmt::format("{}, with {}{}", counted(count_of(hosts), "host"), counts.front(),
                                    hosts.size() > 1 ? " each" : "")});
  } else {
    findings.push_back({Status::warning, "hosts",
                        fmt::format("the {} hosts are filled unevenly: {}", hosts.size(), by_rank(counts)),
                        "The fullest sets the pace. Give each as many, as with mpirun --map-by ppr:N:node."});
  }
  warn_of(findings, "cores", crowded_cores(roster),
          "Start fewer ranks on such a host, lower OMP_NUM_THREADS, or ask the scheduler for more CPUs.");
  return findings;
}

Findings judge_devices(const Roster& roster) {
  if (!roster.front().gpu) {
    return judge_cpu_ranks(roster);
  }
  Remarks models;
  Remarks drivers;
  for (const RankFacts& rank : roster) {
    models.push_back(rank.device);
    drivers.push_back("driver " + rank.gpu->driver);
  }
  Findings findings;
  if (!all_agree(models)) {
    warn_of(findings, "devices", models,
            "The slowest GPU sets the pace, and the smallest the room. Take one model.");
  }
  if (!all_agree(drivers)) {
    warn_of(findings, "devices", drivers, "Install one driver on all hosts.");
  }
  if (findings.empty()) {
    findings.push_back({Status::ok, "devices", fmt::format("{}, {}", models.front(), drivers.front())});
  }
  judge_gpu_use(roster, findings);
  return findings;
}

}  // namespace shoal::doctor
