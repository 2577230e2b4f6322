#pragma once

#include <string_view>

#include "shoal/comm/communicator.h"

namespace shoal {

// This process's place in the job. Starts MPI if a launcher started the process, and is otherwise a job of
// one rank. A process makes one.
class World {
 public:
  World();
  World(const World&) = delete;
  World& operator=(const World&) = delete;
  ~World();

  // Both on host memory: every rank, and the ranks of this node.
  Communicator& all() const { return *all_; }
  Communicator& node() const { return *node_; }

  bool launched() const { return launched_; }

  // For a rank that has met an error: whether all others come here too within moments.
  bool all_ranks_fail() const;

  // Prints the error that ends this rank. If every rank comes here within moments, one prints and all
  // return. Otherwise the others are waiting for this rank, and the whole job is aborted with `status`.
  void report_fatal(std::string_view message, int status) const;
  // Prints the error, and ends every rank.
  void abort(std::string_view message, int status) const;

 private:
  bool launched_ = false;
  bool owns_mpi_ = false;
  std::unique_ptr<Communicator> all_;
  std::unique_ptr<Communicator> node_;
};

}  // namespace shoal
