#pragma once

#include "shoal/comm/communicator.h"

namespace shoal {

// The most bytes that go into one MPI call, whose counts are `int`. Larger messages are cut up.
constexpr Index kMpiPieceBytes = Index{1} << 30;

// All ranks of the job. MPI must be initialised.
std::unique_ptr<Communicator> make_mpi_world(Index piece_bytes = kMpiPieceBytes);

// The ranks that share this node's memory.
std::unique_ptr<Communicator> make_mpi_node();

}  // namespace shoal
