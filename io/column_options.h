// The job keys that describe files of rows.
#pragma once

#include "shoal/framework/options.h"
#include "shoal/io/row_format.h"

namespace shoal {

// The most sources that the columns of a job may have together.
constexpr Index kMostSources = 10'000;

// `data` is the job's [data].
RowFormat read_row_format(Options& data);

// The further columns and the side features of an event log, which has the fields of `events` already. No
// columns if there are none.
RowFormat read_event_features(Options& data, const BatchSchema& events);

// As a job's `type` spells it.
std::string_view name_of(ColumnSpec::Type type);

// Whether a dotted key of a job says what a column's values mean to the model, and not just where or how
// they are written.
bool decides_column_meaning(std::string_view key);

}  // namespace shoal
