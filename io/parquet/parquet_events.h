// The events of one Parquet file: one a row, or lists of them.
#pragma once

#include "shoal/io/events/event_intake.h"
#include "shoal/io/parquet/parquet_file.h"

namespace shoal {

// Gives the intake what the CSV of the same events would. `takes_next_group` is asked before each row group.
void read_parquet_events(const ParquetFile& file, const std::function<bool()>& takes_next_group,
                         EventIntake& intake);

}  // namespace shoal
