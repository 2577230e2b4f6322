#include "shoal/framework/sort.h"

#include <numeric>

namespace shoal {

void inclusive_scan([[maybe_unused]] Device& device, const std::int32_t* in, std::int32_t* out, Index count) {
  if (count == 0) {
    return;
  }
#if SHOAL_HAS_CUDA
  if (device.is_cuda()) {
    detail::inclusive_scan_cuda(device, in, out, count);
    return;
  }
#endif
  std::partial_sum(in, in + count, out);
}

}  // namespace shoal
