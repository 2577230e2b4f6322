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

std::unique_ptr<Reservation> make_cuda_reservation(Device& device, int ordinal, Index bytes);
std::unique_ptr<Reservation> make_pinned_reservation(Index bytes);

}  // namespace shoal
