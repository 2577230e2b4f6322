#include "shoal/framework/side_device.h"

#include "shoal/framework/current_gpu.h"

#if SHOAL_HAS_CUDA
#include "shoal/framework/cuda_support.h"
#endif

namespace shoal {

SideDevice::SideDevice(const Device& device)
    : gpu_(device.is_cuda() ? CurrentGpu::ordinal() : CurrentGpu::kNone),
      device_(device.is_cuda() ? make_cuda_device(gpu_) : make_cpu_side_device()) {}

Device& SideDevice::enter() {
#if SHOAL_HAS_CUDA
  if (gpu_ != CurrentGpu::kNone) {
    check_cuda(cudaSetDevice(gpu_), "open the GPU");
  }
#endif
  return *device_;
}

}  // namespace shoal
