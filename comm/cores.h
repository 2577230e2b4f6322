#pragma once

namespace shoal {

// Takes this rank's share of its node's CPUs, and returns the number of compute threads to run on it.
// Every rank of the job calls this once, after MPI has started and before any OpenMP region.
//
// Open MPI's default binding is replaced by a share of the CPUs that `mpirun` itself may use. Any other
// binding, or its absence, is kept, and ranks that have CPUs in common divide the threads. A cgroup's CPU
// quota caps the threads, and OMP_NUM_THREADS overrides them.
int claim_cores(int node_rank, int node_size);

// What `claim_cores` returned, or 1 before that.
int claimed_threads();

// Lets the calling thread use any of the rank's CPUs. A new thread has its parent's, and OpenMP may have
// bound that to one.
void roam_claimed_cores();

}  // namespace shoal
