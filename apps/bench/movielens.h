#pragma once

#include "shoal/bench/benchmarks.h"

namespace shoal {

// A whole training step of a job, batch assembly and upload included, on random events of the shape of
// MovieLens-1M.
BenchmarkResult time_movielens_step(Context& context, std::string_view job_text);

}  // namespace shoal
