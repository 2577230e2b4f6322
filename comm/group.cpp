#include "shoal/comm/group.h"

#include <algorithm>

#include "shoal/comm/host_name.h"

namespace shoal {

Group::Group(std::unique_ptr<Communicator> host, [[maybe_unused]] Device& device)
    : nodes_(all_gather(*host, static_cast<Index>(std::hash<std::string>{}(host_name())))),
      host_(std::move(host)),
      device_(host_) {
#if SHOAL_HAS_CUDA
  if (device.is_cuda()) {
    device_ = size() == 1 ? make_solo_communicator(&device) : make_nccl_communicator(*host_, device);
  }
#endif
  meter_ = std::make_shared<MeteredCommunicator>(*device_);
}

Group Group::twin() const {
  Group copy = *this;
  copy.meter_ = std::make_shared<MeteredCommunicator>(*device_);
  return copy;
}

Group Group::part(int count, int spacing, Device& device) const {
  const int position = rank() / spacing % count;
  return count == size() ? twin() : Group(host_->split(rank() - position * spacing, position), device);
}

MeshGroups::MeshGroups(Communicator& world, ProcessMesh mesh, Device& device)
    : mesh_(std::move(mesh)), all_(world.split(0, world.rank()), device) {
  const std::vector<Index> coordinate = mesh_.coordinate(world.rank());
  for (int axis = 0; axis < mesh_.ndim(); ++axis) {
    const std::vector<int> members = mesh_.group(world.rank(), axis);
    // Each NCCL communicator has buffers of its own on the GPU.
    if (count_of(members) == world.size() && std::ranges::is_sorted(members)) {
      groups_.push_back(all_.twin());
    } else {
      groups_.emplace_back(world.split(members.front(), static_cast<int>(coordinate[axis])), device);
    }
  }
}

}  // namespace shoal
