// The one file that instantiates CUB's sort and scan, which are slow to compile.
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_scan.cuh>

#include "shoal/framework/cuda_support.h"
#include "shoal/framework/sort.h"

namespace shoal::detail {
namespace {

// CUB is called once to learn how much memory it needs, and once to run.
template <class Call>
void with_workspace(Device& device, const char* action, const Call& call) {
  std::size_t bytes = 0;
  check_cuda(call(nullptr, bytes), action);
  check_cuda(call(device.workspace(static_cast<Index>(bytes)), bytes), action);
}

}  // namespace

void inclusive_scan_cuda(Device& device, const std::int32_t* in, std::int32_t* out, Index count) {
  with_workspace(device, "scan", [&](void* workspace, std::size_t& bytes) {
    return cub::DeviceScan::InclusiveSum(workspace, bytes, in, out, static_cast<int>(count),
                                         stream_of(device));
  });
}

void sort_pairs_cuda(Device& device, const std::int32_t* keys, const std::int32_t* values, Index count,
                     int bits, std::int32_t* sorted_keys, std::int32_t* sorted_values) {
  with_workspace(device, "sort", [&](void* workspace, std::size_t& bytes) {
    return cub::DeviceRadixSort::SortPairs(workspace, bytes, reinterpret_cast<const std::uint32_t*>(keys),
                                           reinterpret_cast<std::uint32_t*>(sorted_keys), values,
                                           sorted_values, static_cast<int>(count), 0, bits,
                                           stream_of(device));
  });
}

}  // namespace shoal::detail
