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
  // Two cuts of that group: the ranks that divide the experts, and those that have copies of the same ones.
  Group& expert_group() { return expert_group_; }
  Group& expert_copies() { return expert_copies_; }
  // The ranks along the data axis that have the same part of a parameter.
  Group& copies(bool is_spread) { return is_spread ? expert_copies_ : data_group(); }
  bool is_first() const { return ranks_.rank() == 0; }
  const Replicas& replicas() const { return replicas_; }
  bool is_last_stage();
  // Of a stage's ranks that hold one share of a batch, the one whose losses count.
  bool speaks_for_stage() { return groups_.along(kTensorAxis).rank() == 0; }
  // That of the last stage, which has the outputs.
  bool speaks_for_share();

  const std::optional<Rehearsal>& rehearsal() const { return rehearsal_; }
  bool is_on_gpus() const { return rehearsal_ ? rehearsal_->on_gpus : device_.is_cuda(); }

  DType compute_type(bool prefers_bf16) const {
    return prefers_bf16 && is_on_gpus() ? DType::bf16 : DType::f32;
  }

  // Waits for the device's current stream, and notices a broken link.
  void await();
  // Prints each to standard error, on the first rank alone.
  void warn(const std::vector<std::string>& warnings) const;

 private:
  Communicator& ranks_;
  Device& device_;
  MeshGroups groups_;
  Group expert_group_, expert_copies_;
  Replicas replicas_;
  std::optional<Rehearsal> rehearsal_;
};

}  // namespace shoal
