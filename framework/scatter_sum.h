// The sums of `Segments`, without its sort, for a CPU and so few keys that all sums stay in its cache.
#pragma once

#include "shoal/framework/segments.h"

namespace shoal {

// Whether that beats sorting. It depends on the sizes alone, and never on the number of threads.
bool prefers_scatter_sum(const Device& device, Index positions, Index key_bound, Index width);

// Row k of `out` = the sum of the terms whose key is k. The terms have weights, and padded rows.
void scatter_sum(Device& device, const std::int32_t* keys, const Terms& terms, const Tensor& out);

// The memory of such sums over `positions` of a batch's, by scattering or else in a `Segments`.
Index scatter_or_sort_bytes(bool on_gpu, Index positions, Index batch_positions, Index key_bound,
                            Index width);

}  // namespace shoal
