#pragma once

#include "shoal/framework/device.h"

namespace shoal {

// out[i] = in[0] + ... + in[i]. The arrays may be the same.
void inclusive_scan(Device& device, const std::int32_t* in, std::int32_t* out, Index count);

namespace detail {

void inclusive_scan_cuda(Device& device, const std::int32_t* in, std::int32_t* out, Index count);

// A stable sort by the low `bits` of the keys.
void sort_pairs_cuda(Device& device, const std::int32_t* keys, const std::int32_t* values, Index count,
                     int bits, std::int32_t* sorted_keys, std::int32_t* sorted_values);

}  // namespace detail
}  // namespace shoal
