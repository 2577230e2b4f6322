#pragma once

namespace shoal {

// OpenBLAS maps a buffer for each product that runs at one time, and tries for ever if a limit denies it one.
// Under a limit this makes it take them now, before tables have grown, or else fails.
void reserve_blas_buffers(int threads);

}  // namespace shoal
