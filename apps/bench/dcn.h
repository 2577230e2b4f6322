#pragma once

#include "shoal/bench/benchmarks.h"

namespace shoal {

// A training step of DCNv2 at the size of MLPerf's, with uniform ids. scripts/peers/dcn.py has the same.
BenchmarkResult time_dcn_step(Context& context);

}  // namespace shoal
