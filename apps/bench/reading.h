#pragma once

#include "shoal/bench/benchmarks.h"

namespace shoal {

enum class ReadingCase : std::uint8_t { tsv, parquet };

// An epoch of rows like Criteo's, from their files to shuffled batches on the device. They are made up unless
// `data` names a file, a glob or a folder.
BenchmarkResult time_reading(Context& context, ReadingCase which, const std::string& data);

}  // namespace shoal
