// Finds a job's columns in one file of rows.
#pragma once

#include "shoal/io/delimited_reader.h"
#include "shoal/io/header_names.h"
#include "shoal/io/row_format.h"

namespace shoal {

struct RowLayout {
  std::string delimiter;
  TextSpan preamble;  // What comes before the rows.
  // For each column of the format, the cell of each source, from 0. None if the column is not decoded, or is
  // fixed and absent.
  std::vector<std::vector<std::size_t>> places;
  std::size_t width = 0;            // The cells of the first row, without a header's empty ones at its end.
  std::size_t padded_width = 0;     // With them. 0 if the file is empty.
  std::vector<std::string> header;  // Empty if the file has none.
  std::string warning;              // About a header that looks like a row of data.
};

// A data frame without names saves "0,1,2" as its header.
bool counts_from_zero(Cells cells);

// Reads up to the header or, if there is none, the first row.
RowLayout find_row_layout(DelimitedReader& reader, const RowFormat& format);

}  // namespace shoal
