#include "shoal/framework/current_gpu.h"

#if SHOAL_HAS_CUDA
#include "shoal/framework/cuda_support.h"
#endif

namespace shoal {

#if SHOAL_HAS_CUDA

// The driver's context is kept, not the ordinal: a new thread reports GPU 0, and would open it on its return.
CurrentGpu::CurrentGpu(int ordinal) {
  if (ordinal != kNone) {
    static auto* const get_context = driver_entry<int(void**)>("cuCtxGetCurrent");
    get_context(&earlier_context_);
    check_cuda(cudaSetDevice(ordinal), "open the GPU");
  }
}

CurrentGpu::~CurrentGpu() {
  if (earlier_context_ != nullptr) {
    static auto* const set_context = driver_entry<int(void*)>("cuCtxSetCurrent");
    set_context(earlier_context_);
  }
}

int CurrentGpu::ordinal() {
  int current = kNone;
  check_cuda(cudaGetDevice(&current), "find the GPU");
  return current;
}

#else

CurrentGpu::CurrentGpu(int /*ordinal*/) {}

CurrentGpu::~CurrentGpu() {
  earlier_context_ = nullptr;
}

int CurrentGpu::ordinal() {
  return kNone;
}

#endif

}  // namespace shoal
