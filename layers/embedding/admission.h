// Finds the rows of a step's distinct ids, and gives rows to the ids that have earned one.
#pragma once

#include "shoal/layers/embedding/table.h"

namespace shoal {

// One table's part. The arrays have an entry for each place of `ids`.
struct Admission {
  Table* table;
  DistinctIds ids;
  std::int32_t* slots;  // kNone for an id without a row.
  std::uint8_t* fresh;  // Whether the row is new, and so has no values yet.
  // For a table with a filter: the counter that a new row no longer needs, or the count for the sketch.
  std::int32_t* notes;
};

// Each takes one launch for all tables.

// Writes `slots` alone, and changes nothing.
void find_rows(Device& device, std::span<const Admission> tables);

// Counts and stamps the occurrences, too. The tables must have room for all ids.
void admit_rows(Device& device, std::span<const Admission> tables);

// The rest of `admit_rows`, for which the step need not wait: drops the spent counters, and counts events.
void close_admissions(Device& device, std::span<const Admission> tables);

}  // namespace shoal
