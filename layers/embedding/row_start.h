#pragma once

#include "shoal/layers/embedding/table.h"

namespace shoal {

// Where a step's distinct ids are among some rows of their table.
struct Placed {
  DistinctIds ids;
  const std::int32_t* places = nullptr;  // kNone for an id without a row.
  const std::uint8_t* fresh = nullptr;   // Whether the row is new, and so has no values yet.
};

struct RowStart {
  const Table* table;
  RowArrays arrays;
  Placed placed;
  // Optional: each fresh row also goes to the row of its id's first position here, which saves reading it
  // back.
  Rows copy;
};

// Gives fresh rows their first values.
void start_rows(Device& device, std::span<const RowStart> tables);

}  // namespace shoal
