// Launches a GPU kernel. A step is a long chain of short kernels, so on Hopper and later each is started
// while the one before it is still finishing, and waits inside.
#pragma once

#include "shoal/framework/cuda_support.h"

namespace shoal {

// The first statement of every kernel that `launch_kernel` starts.
__device__ inline void await_earlier_kernels() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

struct Grid {
  dim3 blocks;
  unsigned threads = 0;
  std::size_t shared_bytes = 0;
};

template <auto kKernel, class... Arguments>
void launch_kernel(Device& device, const Grid& grid, const Arguments&... arguments) {
  static cudaFuncAttributes built = [] {
    cudaFuncAttributes attributes{};
    check_cuda(cudaFuncGetAttributes(&attributes, kKernel), "load a kernel");
    return attributes;
  }();
  if (const auto bytes = static_cast<int>(grid.shared_bytes); bytes > built.maxDynamicSharedSizeBytes) {
    check_cuda(cudaFuncSetAttribute(kKernel, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes),
               "size shared memory");
    built.maxDynamicSharedSizeBytes = bytes;
  }
  cudaLaunchAttribute early{};
  early.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  early.val.programmaticStreamSerializationAllowed = 1;
  // Code compiled for an older GPU has no wait in it. Side work would only take room from the main stream.
  const bool starts_early =
      CUDART_VERSION >= 12030 && built.ptxVersion >= 90 && device.current_stream() == Stream::main;
  const cudaLaunchConfig_t config{grid.blocks,       grid.threads, grid.shared_bytes,
                                  stream_of(device), &early,       starts_early ? 1U : 0U};
  check_cuda(cudaLaunchKernelEx(&config, kKernel, arguments...), "launch a kernel");
}

}  // namespace shoal
