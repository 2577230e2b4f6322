#include "shoal/comm/cores.h"

#include <mpi.h>

#include <algorithm>
#include <cstdlib>

#include "shoal/comm/core_division.h"
#include "shoal/comm/cpu_binding.h"
#include "shoal/comm/mpi_communicator.h"
#include "shoal/framework/error.h"

namespace shoal {
namespace {

CoreShare claimed;

// Only the other ranks know whether their bindings overlap this one's.
std::vector<RankBinding> gather_node_bindings() {
  int mpi_started = 0;
  MPI_Initialized(&mpi_started);
  const std::unique_ptr<Communicator> node = mpi_started != 0 ? make_mpi_node() : make_solo_communicator();
  return all_gather(*node, read_rank_binding());
}

// The variable may list a number for each level of nesting. OpenMP itself warns of a bad value.
std::optional<int> threads_from_environment() {
  const char* text = std::getenv("OMP_NUM_THREADS");
  const long threads = text == nullptr ? 0 : std::strtol(text, nullptr, 10);
  return threads >= 1 && threads <= kMostCpus ? std::optional(static_cast<int>(threads)) : std::nullopt;
}

}  // namespace

int claim_cores(int node_rank, int node_size) {
  const std::vector<RankBinding> bindings = gather_node_bindings();
  ensure(count_of(bindings) == node_size, "this node has {} ranks, not {}", bindings.size(), node_size);
  CoreShare share = divide_cores(read_cpu_topology(), bindings, node_rank);
  if (share.cpus != bindings[node_rank].current) {
    set_process_affinity(share.cpus);
    // The kernel may have granted less.
    share.threads = std::min(share.threads, static_cast<int>(affinity_of(0).count()));
  }
  share.threads = threads_from_environment().value_or(std::max(share.threads, 1));
  claimed = share;
  return share.threads;
}

int claimed_threads() {
  return std::max(claimed.threads, 1);
}

void roam_claimed_cores() {
  if (claimed.cpus.any()) {
    set_thread_affinity(0, claimed.cpus);
  }
}

}  // namespace shoal
