// Finds a job's columns in one file of rows.
#pragma once

#include <optional>

#include "shoal/io/delimited_reader.h"
#include "shoal/io/row_format.h"

namespace shoal {

struct RowLayout {
  std::vector<std::size_t> places;  // From 0, for each column of the format.
  std::size_t width = 0;            // The cells of the first row, without a header's empty ones at its end.
  std::size_t padded_width = 0;     // With them.
  std::vector<std::string> header;  // Empty if the file has none.
};

// Leaves `reader` on the header or, if the format has none, on the first row. Nothing if the file is empty.
std::optional<RowLayout> find_row_layout(DelimitedReader& reader, const RowFormat& format);

}  // namespace shoal
