#pragma once

#include <bitset>
#include <filesystem>
#include <optional>
#include <vector>

namespace shoal {

// The most that a Linux kernel can be built for.
constexpr int kMostCpus = 8192;
using CpuSet = std::bitset<kMostCpus>;

// A hardware thread. Members are in the order that puts neighbours side by side.
struct Cpu {
  int package = 0;
  int numa_node = 0;
  int core = 0;  // Unique on the node.
  int id = 0;

  auto operator<=>(const Cpu&) const = default;
};

struct CpuTopology {
  std::vector<Cpu> cpus;
  std::optional<double> quota;  // The CPUs' worth of time that the cgroup grants.
};

// Reads sys/ and proc/ under `root`. What the system does not show is left out.
CpuTopology read_cpu_topology(const std::filesystem::path& root = "/");

}  // namespace shoal
