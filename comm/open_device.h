#pragma once

#include "shoal/comm/world.h"
#include "shoal/framework/device.h"

namespace shoal {

enum class DeviceChoice : std::uint8_t { automatic, cpu, cuda };

// Collective. Gives this rank its share of the node's cores and, if chosen, the GPU of its place on the
// node. `automatic` takes GPUs only if every rank has one.
std::unique_ptr<Device> open_device(const World& world, DeviceChoice choice);

}  // namespace shoal
