// For files that only a build with CUDA compiles.
#pragma once

#include <cuda_runtime_api.h>

#include "shoal/framework/device.h"
#include "shoal/framework/error.h"

namespace shoal {

inline void check_cuda(cudaError_t status, const char* action) {
  if (status != cudaSuccess) {
    fail("CUDA could not {}: {}", action, cudaGetErrorString(status));
  }
}

inline cudaStream_t stream_of(const Device& device) {
  return static_cast<cudaStream_t>(device.native_stream());
}

// The driver is reached through the runtime, so that the program also starts where there is none.
template <class Function>
Function* driver_entry(const char* name) {
  void* address = nullptr;
  cudaDriverEntryPointQueryResult found{};
#if CUDART_VERSION >= 12050
  check_cuda(cudaGetDriverEntryPointByVersion(name, &address, 12000, cudaEnableDefault, &found), name);
#else
  check_cuda(cudaGetDriverEntryPoint(name, &address, cudaEnableDefault, &found), name);
#endif
  ensure(found == cudaDriverEntryPointSuccess, "the CUDA driver lacks {}", name);
  return reinterpret_cast<Function*>(address);
}

// Whether the current GPU runs the kernels of the files named *_hopper.cu, which no other generation does.
bool is_hopper();
int multiprocessor_count();

std::unique_ptr<Reservation> make_cuda_reservation(Device& device, int ordinal, Index bytes);
std::unique_ptr<Reservation> make_pinned_reservation(Index bytes);

}  // namespace shoal
