// The position layer, attention and the STU at production size.
#pragma once

#include "shoal/bench/benchmarks.h"

namespace shoal {

enum class Direction : std::uint8_t { forward, backward };
enum class Histories : std::uint8_t { jagged, long_and_even };

BenchmarkResult time_position(Context& context, Direction direction);
BenchmarkResult time_attention(Context& context, Histories histories, Direction direction);
BenchmarkResult time_stu(Context& context, bool recomputes);

}  // namespace shoal
