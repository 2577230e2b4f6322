#include "shoal/comm/open_device.h"

#include <algorithm>
#include <cstdlib>

#include "shoal/comm/cores.h"
#include "shoal/framework/error.h"

namespace shoal {
namespace {

// NCCL refuses two ranks on one GPU unless it takes them for different hosts. Identities, not ordinals,
// are compared, since a scheduler may show each rank just its own GPU.
void allow_shared_gpus(const World& world, const Device& device) {
  const std::vector<Device::Identity> neighbours = all_gather(world.node(), device.identity());
  std::int32_t sharing = std::count(neighbours.begin(), neighbours.end(), device.identity()) > 1 ? 1 : 0;
  world.all().all_reduce(&sharing, 1, DType::i32, Reduction::sum);
  if (sharing == 0) {
    return;
  }
  setenv("NCCL_HOSTID", fmt::format("shoal-rank-{}", world.all().rank()).c_str(), 1);
  if (world.all().rank() == 0) {
    fmt::print(stderr,
               "shoal: warning: {} ranks share GPUs. The results are right, but this is far slower than one "
               "rank for each GPU.\n",
               sharing);
  }
}

}  // namespace

std::unique_ptr<Device> open_device(const World& world, DeviceChoice choice) {
  const int threads = claim_cores(world.node().rank(), world.node().size());
  if (choice == DeviceChoice::cpu) {
    return make_cpu_device(threads);
  }
  const GpuCensus gpus = find_gpus();
  std::int32_t ranks_with_gpus = gpus.count > 0 ? 1 : 0;
  world.all().all_reduce(&ranks_with_gpus, 1, DType::i32, Reduction::sum);
  if (choice == DeviceChoice::automatic && ranks_with_gpus < world.all().size()) {
    if (ranks_with_gpus > 0 && world.all().rank() == 0) {
      fmt::print(stderr, "shoal: warning: only {} of {} ranks have a GPU, so all use their CPUs.\n",
                 ranks_with_gpus, world.all().size());
    }
    return make_cpu_device(threads);
  }
  std::unique_ptr<Device> device;
  collectively(world.all(), [&] {
    require(gpus.count > 0, "--device cuda: no GPU can be used: {}", gpus.obstacle);
    device = make_cuda_device(world.node().rank() % gpus.count);
  });
  allow_shared_gpus(world, *device);
  return device;
}

}  // namespace shoal
