// The events of one Parquet file.
#pragma once

#include "shoal/io/event_rows.h"
#include "shoal/io/parquet/parquet_file.h"
#include "shoal/io/time_column.h"

namespace shoal {

// Appends to the ids and pairs of `rows`, and to `times`, what the CSV of the same table would.
void read_parquet_events(const ParquetFile& file, const EventLogFormat& format, EventRows& rows,
                         TimeColumn& times);

}  // namespace shoal
