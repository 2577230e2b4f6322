// Finds the header, and the user, item and time columns, in one file of an event log.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "shoal/io/delimited_reader.h"
#include "shoal/io/events/event_format.h"
#include "shoal/io/header_names.h"
#include "shoal/io/parquet/parquet_values.h"

namespace shoal {

struct EventColumns {
  static constexpr std::size_t kAbsent = -1;  // The place of a fixed column that the file lacks.

  std::size_t user = 0;  // From 0.
  std::size_t item = 0;
  std::size_t time = 0;
  std::size_t width = 0;            // The cells of the first row, without empty ones at its end.
  std::size_t padded_width = 0;     // With them.
  std::vector<std::string> header;  // Empty if the file has none.
  std::vector<std::size_t> values;  // For each source of `EventValues`.
  bool has_time = true;             // Lists of items need none.

  // As in `EventIntake::Role`.
  std::vector<std::size_t> in_role_order() const;
};

// Leaves `reader` on the header or, if there is none, on the first event. Nothing if the file has no rows.
std::optional<EventColumns> find_event_columns(DelimitedReader& reader, const EventLogFormat& format);

// For a file whose columns always have names. `where` begins each message.
EventColumns find_event_columns(Cells names, const std::string& where, const EventLogFormat& format);

// The same for Parquet, whose rows may hold lists of events.
EventColumns find_event_columns(const std::vector<ParquetColumn>& columns, const std::string& where,
                                const EventLogFormat& format);

}  // namespace shoal
