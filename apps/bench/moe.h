#pragma once

#include "shoal/bench/benchmarks.h"

namespace shoal {

enum class ExpertLoad : std::uint8_t {
  even,
  skewed,  // Every token chooses the first expert, which so has half of all assignments.
};

BenchmarkResult time_moe(Context& context, ExpertLoad load);

}  // namespace shoal
