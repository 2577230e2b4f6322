#include "shoal/comm/cpu_topology.h"

#include <algorithm>
#include <charconv>
#include <fstream>
#include <string>

namespace shoal {
namespace {

namespace fs = std::filesystem;

// 12 for an entry named "cpu12" and the prefix "cpu".
std::optional<int> number_after(std::string_view prefix, const fs::path& entry) {
  const std::string name = entry.filename().string();
  int number = 0;
  if (!name.starts_with(prefix) ||
      std::from_chars(name.data() + prefix.size(), name.data() + name.size(), number).ec != std::errc()) {
    return std::nullopt;
  }
  return number;
}

std::optional<int> first_number_in(const fs::path& file) {
  int number = 0;
  return std::ifstream(file) >> number ? std::optional(number) : std::nullopt;
}

Cpu read_cpu(const fs::path& folder, int id) {
  // A core goes by its first thread, since `core_id` repeats across packages and Arm clusters.
  Cpu cpu{.package = first_number_in(folder / "topology/physical_package_id").value_or(0),
          .core = first_number_in(folder / "topology/thread_siblings_list").value_or(id),
          .id = id};
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, ignored)) {
    cpu.numa_node = number_after("node", entry.path()).value_or(cpu.numa_node);
  }
  return cpu;
}

// No limit is written "max" in version 2 of cgroups, and -1 in version 1.
std::optional<double> quota_of(const fs::path& cgroup) {
  double time = 0;
  double period = 0;
  if (!(std::ifstream(cgroup / "cpu.max") >> time >> period)) {
    std::ifstream(cgroup / "cpu.cfs_quota_us") >> time;
    std::ifstream(cgroup / "cpu.cfs_period_us") >> period;
  }
  return time > 0 && period > 0 ? std::optional(time / period) : std::nullopt;
}

// The tightest quota of this process's cgroup and those above it. A container may see its own cgroup at the
// top of the mount, under none of the names on the way to it.
std::optional<double> read_quota(const fs::path& root) {
  std::optional<double> tightest;
  std::ifstream memberships(root / "proc/self/cgroup");
  std::string hierarchy;
  std::string controllers;
  std::string name;
  while (std::getline(memberships, hierarchy, ':') && std::getline(memberships, controllers, ':') &&
         std::getline(memberships, name)) {
    const bool is_version_2 = controllers.empty();
    if (!is_version_2 && ("," + controllers + ",").find(",cpu,") == std::string::npos) {
      continue;
    }
    fs::path cgroup = root / "sys/fs/cgroup" / (is_version_2 ? "" : "cpu");
    for (const fs::path& part : fs::path(name)) {
      cgroup /= part.relative_path();
      if (const std::optional<double> quota = quota_of(cgroup)) {
        tightest = std::min(*quota, tightest.value_or(*quota));
      }
    }
  }
  return tightest;
}

}  // namespace

CpuTopology read_cpu_topology(const fs::path& root) {
  CpuTopology topology{.quota = read_quota(root)};
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(root / "sys/devices/system/cpu", ignored)) {
    if (const std::optional<int> id = number_after("cpu", entry.path())) {
      topology.cpus.push_back(read_cpu(entry.path(), *id));
    }
  }
  std::sort(topology.cpus.begin(), topology.cpus.end());
  return topology;
}

}  // namespace shoal
