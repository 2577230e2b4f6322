// What the schema of a Parquet file says of a column.
#pragma once

#include "shoal/io/parquet/parquet_values.h"

namespace parquet {
class ColumnDescriptor;
}

namespace shoal {

ParquetColumn describe(const parquet::ColumnDescriptor& column);

// The definition level from which a list has an entry, be it null.
int entry_level(const parquet::ColumnDescriptor& column);

}  // namespace shoal
