#pragma once

#include <cstdint>

namespace shoal {

// As PTX takes a place in shared memory.
__device__ inline std::uint32_t shared_address(const void* pointer) {
  return static_cast<std::uint32_t>(__cvta_generic_to_shared(pointer));
}

}  // namespace shoal
