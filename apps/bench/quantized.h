#pragma once

#include "shoal/bench/benchmarks.h"
#include "shoal/layers/quantized/row_coding.h"

namespace shoal {

// Sum pooling of 20 ids a bag from tables of 4M rows of 128, into fp16, with bounds checks.
BenchmarkResult time_quantized(Context& context, Precision precision);

}  // namespace shoal
