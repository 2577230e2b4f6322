#include "shoal/comm/cpu_binding.h"

#include <fmt/core.h>
#include <omp.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <string>

namespace shoal {
namespace {

using KernelMask = std::array<cpu_set_t, kMostCpus / CPU_SETSIZE>;

// The kernel trims a request for every CPU to the cgroup's cpuset.
CpuSet permitted_cpus() {
  const CpuSet before = affinity_of(0);
  set_thread_affinity(0, CpuSet().set());
  const CpuSet permitted = affinity_of(0);
  set_thread_affinity(0, before);
  return permitted;
}

// Empty unless the user has OpenMP bind its threads, with OMP_PLACES or OMP_PROC_BIND.
CpuSet openmp_places() {
  CpuSet cpus;
  for (int place = 0; place < omp_get_num_places(); ++place) {
    std::vector<int> ids(omp_get_place_num_procs(place));
    omp_get_place_proc_ids(place, ids.data());
    for (const int id : ids) {
      cpus.set(id);
    }
  }
  return cpus;
}

// Open MPI 4 hands its options to the ranks in these variables.
bool environment_asks_for_binding() {
  for (const char* name :
       {"OMPI_MCA_hwloc_base_binding_policy", "OMPI_MCA_hwloc_base_bind_to_core",
        "OMPI_MCA_hwloc_base_bind_to_socket", "OMPI_MCA_hwloc_base_cpu_set", "OMPI_MCA_hwloc_base_cpu_list",
        "OMPI_MCA_hwloc_base_slot_list", "OMPI_MCA_rmaps_base_cpus_per_proc",
        "OMPI_MCA_rmaps_base_cpus_per_rank", "OMPI_MCA_rmaps_rank_file_path", "OMPI_MCA_orte_rankfile"}) {
    if (std::getenv(name) != nullptr) {
      return true;
    }
  }
  const char* mapping = std::getenv("OMPI_MCA_rmaps_base_mapping_policy");
  return mapping != nullptr && strcasestr(mapping, "pe=") != nullptr;
}

// Open MPI 5 has no such variables, so its options are read where they were typed.
bool command_asks_for_binding(pid_t launcher) {
  constexpr std::array kOptions = {"--bind-to", "--cpu-set", "--cpu-list", "--rankfile"};
  constexpr std::array kMappings = {":pe=", "pe-list=", "rankfile:"};
  std::ifstream command(fmt::format("/proc/{}/cmdline", launcher));
  for (std::string word; std::getline(command, word, '\0');) {
    const auto is_option = [&](const char* option) {
      return word.starts_with(option);
    };
    const auto has_mapping = [&](const char* part) {
      return strcasestr(word.c_str(), part) != nullptr;
    };
    if (std::any_of(kOptions.begin(), kOptions.end(), is_option) ||
        std::any_of(kMappings.begin(), kMappings.end(), has_mapping)) {
      return true;
    }
  }
  return false;
}

// 0 if there is none to be seen.
pid_t parent_of(pid_t process) {
  std::ifstream status(fmt::format("/proc/{}/status", process));
  for (std::string line; std::getline(status, line);) {
    if (constexpr std::string_view kField = "PPid:"; line.starts_with(kField)) {
      return std::stoi(line.substr(kField.size()));
    }
  }
  return 0;
}

bool is_open_mpi_launcher(pid_t process) {
  constexpr std::array kNames = {"mpirun", "mpiexec", "orterun", "orted", "prterun", "prted", "prte"};
  std::string name;
  std::ifstream file(fmt::format("/proc/{}/comm", process));
  std::getline(file, name);
  // Debian's have a suffix. A user's script named mpirun.sh is not one of them.
  const auto matches = [&](const std::string& known) {
    return name == known || name == known + ".openmpi";
  };
  return std::any_of(kNames.begin(), kNames.end(), matches);
}

// The CPUs that Open MPI's launcher may use; empty if someone chose this rank's binding.
CpuSet cpus_behind_default_binding(const CpuSet& current) {
  if (std::getenv("OMPI_COMM_WORLD_SIZE") == nullptr || environment_asks_for_binding()) {
    return {};
  }
  for (pid_t ancestor = getppid(); ancestor > 0; ancestor = parent_of(ancestor)) {
    if (is_open_mpi_launcher(ancestor)) {
      return command_asks_for_binding(ancestor) ? CpuSet() : affinity_of(ancestor);
    }
    if (affinity_of(ancestor) != current) {
      return {};  // A wrapper script has bound its child.
    }
  }
  return permitted_cpus();  // A container hides the launcher.
}

}  // namespace

RankBinding read_rank_binding() {
  if (const CpuSet places = openmp_places(); places.any()) {
    return {.current = places};
  }
  const CpuSet current = affinity_of(0);
  return {current, cpus_behind_default_binding(current)};
}

CpuSet affinity_of(pid_t process) {
  KernelMask mask{};
  CpuSet cpus;
  if (sched_getaffinity(process, sizeof(mask), mask.data()) == 0) {
    for (int cpu = 0; cpu < kMostCpus; ++cpu) {
      cpus[cpu] = CPU_ISSET_S(cpu, sizeof(mask), mask.data());
    }
  }
  return cpus;
}

void set_thread_affinity(pid_t thread, const CpuSet& cpus) {
  KernelMask mask{};
  for (int cpu = 0; cpu < kMostCpus; ++cpu) {
    if (cpus[cpu]) {
      CPU_SET_S(cpu, sizeof(mask), mask.data());
    }
  }
  sched_setaffinity(thread, sizeof(mask), mask.data());
}

void set_process_affinity(const CpuSet& cpus) {
  set_thread_affinity(0, cpus);
  // MPI has started threads of its own.
  std::error_code ignored;
  for (const auto& thread : std::filesystem::directory_iterator("/proc/self/task", ignored)) {
    set_thread_affinity(std::stoi(thread.path().filename().string()), cpus);
  }
}

}  // namespace shoal
