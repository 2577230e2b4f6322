#include "shoal/comm/world.h"

#include <mpi.h>

#include <chrono>
#include <cstdlib>
#include <thread>

#include "shoal/comm/mpi_communicator.h"
#include "shoal/framework/error.h"

namespace shoal {
namespace {

bool started_by_launcher() {
  return std::getenv("OMPI_COMM_WORLD_SIZE") != nullptr || std::getenv("PMIX_RANK") != nullptr ||
         std::getenv("PMI_RANK") != nullptr;
}

// MPI_COMM_WORLD carries nothing else, so this cannot pair up with a collective that others are stuck in.
bool all_ranks_arrive_within(std::chrono::milliseconds patience) {
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Ibarrier(MPI_COMM_WORLD, &request);
  const auto deadline = std::chrono::steady_clock::now() + patience;
  int arrived = 0;
  while (arrived == 0 && std::chrono::steady_clock::now() < deadline) {
    MPI_Test(&request, &arrived, MPI_STATUS_IGNORE);
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return arrived != 0;
}

}  // namespace

World::World() {
  int initialized = 0;
  MPI_Initialized(&initialized);
  launched_ = initialized != 0 || started_by_launcher();
  if (!launched_) {
    all_ = make_solo_communicator();
    node_ = make_solo_communicator();
    return;
  }
  if (initialized == 0) {
    // Python may call from any thread, one at a time.
    int provided = 0;
    ensure(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &provided) == MPI_SUCCESS,
           "MPI could not start");
    owns_mpi_ = true;
  }
  all_ = make_mpi_world();
  node_ = make_mpi_node();
}

World::~World() {
  all_.reset();
  node_.reset();
  if (owns_mpi_) {
    MPI_Finalize();
  }
}

bool World::all_ranks_fail() const {
  // Higher ranks wait longer, so that when some fail alike, the lowest of them speaks and ends the rest.
  const std::chrono::milliseconds patience(3000 + 2000 * all_->rank() / all_->size());
  return all_->size() == 1 || all_ranks_arrive_within(patience);
}

void World::report_fatal(std::string_view message, int status) const {
  if (all_ranks_fail()) {
    if (all_->rank() == 0) {
      fmt::print(stderr, "shoal: error: {}\n", message);
    }
    return;
  }
  abort(message, status);
}

void World::abort(std::string_view message, int status) const {
  fmt::print(stderr, "shoal: error: rank {}: {}\n", all_->rank(), message);
  MPI_Abort(MPI_COMM_WORLD, status);
}

}  // namespace shoal
