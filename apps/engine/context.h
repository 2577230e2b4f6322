#pragma once

#include "shoal/comm/group.h"
#include "shoal/comm/open_device.h"
#include "shoal/framework/batch_share.h"
#include "shoal/framework/graph.h"

namespace shoal {

// Where a job runs: this rank's device, and its groups on the mesh.
class Context {
 public:
  // What a plan pretends, on one CPU. It reads the first of `shares` shares of each batch, and runs nothing.
  struct Rehearsal {
    int ranks = 1;
    int shares = 1;
    bool on_gpus = false;
  };

  // Collective over `ranks`. Refuses a mesh that does not fit them.
  Context(Communicator& ranks, Device& device, const MeshKeys& keys = {});
  Context(Communicator& alone, Device& cpu, Rehearsal rehearsal);

  Communicator& ranks() const { return ranks_; }
  Device& device() const { return device_; }
  MeshGroups& groups() { return groups_; }
  Group& data_group() { return groups_.along(kDataAxis); }
  bool is_first() const { return ranks_.rank() == 0; }
  const Replicas& replicas() const { return replicas_; }
  bool is_last_stage();
  // Of the ranks that hold one share of a batch, the one whose losses and outputs count.
  bool speaks_for_share();

  const std::optional<Rehearsal>& rehearsal() const { return rehearsal_; }
  bool is_on_gpus() const { return rehearsal_ ? rehearsal_->on_gpus : device_.is_cuda(); }

  // Waits for the device's current stream, and notices a broken link.
  void await();
  // Prints each to standard error, on the first rank alone.
  void warn(const std::vector<std::string>& warnings) const;

 private:
  Communicator& ranks_;
  Device& device_;
  MeshGroups groups_;
  Replicas replicas_;
  std::optional<Rehearsal> rehearsal_;
};

}  // namespace shoal
