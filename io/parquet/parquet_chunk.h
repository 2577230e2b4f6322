// Reads the pages of one column of one row group into rows.
#pragma once

#include <memory>

#include "shoal/io/parquet/parquet_file.h"

namespace parquet {
class ColumnReader;
}

namespace shoal {

struct ParquetChunk {
  const ParquetFile& file;
  Index group;
  std::size_t column;
  std::shared_ptr<parquet::ColumnReader> reader;
};

std::unique_ptr<ParquetCursor> make_cursor(const ParquetChunk& chunk);

}  // namespace shoal
