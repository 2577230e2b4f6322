// Which CPUs this process is bound to, and who chose them.
#pragma once

#include <sys/types.h>

#include "shoal/comm/cpu_topology.h"

namespace shoal {

struct RankBinding {
  CpuSet current;
  // The CPUs that the launcher may use, if `current` is merely Open MPI's default. Otherwise empty.
  CpuSet launcher;
};

RankBinding read_rank_binding();

// 0 is the calling thread. Empty if the process is gone.
CpuSet affinity_of(pid_t process);

void set_thread_affinity(pid_t thread, const CpuSet& cpus);

// Moves every thread of this process, as far as the kernel allows.
void set_process_affinity(const CpuSet& cpus);

}  // namespace shoal
