// These write to the folder for temporary files.
#pragma once

#include "shoal/bench/benchmarks.h"

namespace shoal {

// 2 GiB, until it is on the disk, and back from there. The floor is a plain file of that size.
BenchmarkResult time_checkpoint_write(Context& context);
BenchmarkResult time_checkpoint_read(Context& context);

// The time that training loses to a save, of 20 GiB on a GPU and of 2 GiB on CPUs.
BenchmarkResult time_checkpoint_pause(Context& context);

}  // namespace shoal
