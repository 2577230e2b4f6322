#include "shoal/framework/side_device.h"

#if SHOAL_HAS_CUDA
#include "shoal/framework/cuda_support.h"
#endif

namespace shoal {

SideDevice::SideDevice([[maybe_unused]] const Device& device) {
#if SHOAL_HAS_CUDA
  if (device.is_cuda()) {
    check_cuda(cudaGetDevice(&gpu_), "find the GPU");
  }
#endif
  device_ = gpu_ < 0 ? make_cpu_side_device() : make_cuda_device(gpu_);
}

Device& SideDevice::enter() {
#if SHOAL_HAS_CUDA
  if (gpu_ >= 0) {
    check_cuda(cudaSetDevice(gpu_), "open the GPU");
  }
#endif
  return *device_;
}

}  // namespace shoal
