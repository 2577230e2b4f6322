#pragma once

#include "shoal/comm/group.h"
#include "shoal/comm/open_device.h"
#include "shoal/framework/graph.h"

namespace shoal {

// Where a job runs: this rank's device, and its groups on the mesh.
class Context {
 public:
  // Collective over `ranks`, all of which lie along the data axis.
  Context(Communicator& ranks, Device& device);

  Communicator& ranks() const { return ranks_; }
  Device& device() const { return device_; }
  MeshGroups& groups() { return groups_; }
  Group& data_group() { return groups_.along(kDataAxis); }
  bool is_first() const { return ranks_.rank() == 0; }

  // Prints each to standard error, on the first rank alone.
  void warn(const std::vector<std::string>& warnings) const;

 private:
  Communicator& ranks_;
  Device& device_;
  MeshGroups groups_;
};

}  // namespace shoal
