#include "shoal/comm/group.h"

#include <unistd.h>

#include <array>

namespace shoal {
namespace {

Index this_node() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return static_cast<Index>(std::hash<std::string_view>{}(name.data()));
}

}  // namespace

Group::Group(std::unique_ptr<Communicator> host, Device& device)
    : nodes_(all_gather(*host, this_node())), host_(std::move(host)) {
  if (!device.is_cuda()) {
    return;
  }
#if SHOAL_HAS_CUDA
  device_ = size() == 1 ? make_solo_communicator(&device) : make_nccl_communicator(*host_, device);
#endif
}

MeshGroups::MeshGroups(Communicator& world, ProcessMesh mesh, Device& device) : mesh_(std::move(mesh)) {
  const std::vector<Index> coordinate = mesh_.coordinate(world.rank());
  for (int axis = 0; axis < mesh_.ndim(); ++axis) {
    const int leader = mesh_.group(world.rank(), axis).front();
    groups_.emplace_back(world.split(leader, static_cast<int>(coordinate[axis])), device);
  }
}

}  // namespace shoal
