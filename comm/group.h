#pragma once

#include "shoal/comm/metered_communicator.h"
#include "shoal/framework/device.h"
#include "shoal/framework/mesh.h"

namespace shoal {

// The same ranks twice: for host memory (counts, errors, metrics) and for the device's.
class Group {
 public:
  // Collective. On a GPU the device's side is NCCL.
  Group(std::unique_ptr<Communicator> host, Device& device);
  // The same communicators, with a count of their own.
  Group twin() const;
  // Collective. Cuts the ranks into groups of `count` that are `spacing` apart, and gives this rank's.
  Group part(int count, int spacing, Device& device) const;

  int rank() const { return host_->rank(); }
  int size() const { return host_->size(); }
  Communicator& host() const { return *host_; }
  Communicator& device() const { return *meter_; }
  // Of the device's side.
  const Traffic& traffic() const { return meter_->traffic(); }
  // For each rank, a number that the ranks of one machine share.
  const std::vector<Index>& nodes() const { return nodes_; }

 private:
  std::vector<Index> nodes_;
  std::shared_ptr<Communicator> host_;
  std::shared_ptr<Communicator> device_;
  std::shared_ptr<MeteredCommunicator> meter_;
};

// This rank's group along each axis of a mesh, in which its rank is its coordinate.
class MeshGroups {
 public:
  // Collective over `world`, whose ranks are the mesh's process ids.
  MeshGroups(Communicator& world, ProcessMesh mesh, Device& device);

  const ProcessMesh& mesh() const { return mesh_; }
  // In the order of the world.
  Group& all() { return all_; }
  Group& along(int axis) { return groups_.at(axis); }

 private:
  ProcessMesh mesh_;
  Group all_;
  std::vector<Group> groups_;
};

// Over the ranks of `host`, for the memory of `device`. Only a build with CUDA has it.
std::unique_ptr<Communicator> make_nccl_communicator(Communicator& host, Device& device);

}  // namespace shoal
