// Finds a job's columns in one Parquet file or batch.
#pragma once

#include <optional>

#include "shoal/io/parquet/columnar_data.h"
#include "shoal/io/row_format.h"

namespace shoal {

struct ParquetSource {
  std::size_t column = 0;      // Of the file, from 0.
  std::optional<Index> entry;  // "NAME.3" takes one entry of a list; from 0.
};

// For each column of the format, its sources and then, if it has them, its weights. None if it is not
// decoded. Refuses a column whose stored type can never give what the job asks of it.
std::vector<std::vector<ParquetSource>> find_parquet_sources(const ColumnarData& file,
                                                             const RowFormat& format);

}  // namespace shoal
