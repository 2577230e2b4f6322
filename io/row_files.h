// Files of one example a row, as a first pass finds them.
#pragma once

#include "shoal/io/number_statistics.h"
#include "shoal/io/row_notes.h"

namespace shoal {

// Rows are numbered from 0 through all the files.
struct RowFiles {
  struct File {
    std::string path;
    std::uintmax_t bytes = 0;
    Index first_row = 0;
    Index rows = 0;
  };

  RowFormat format;
  std::vector<File> files;  // Those that have rows.
  Index rows = 0;
  RowReading reading;
  NumberStatistics statistics;
  std::uint64_t fingerprint = 0;      // Of the values in order, however they are split into files.
  std::vector<std::string> warnings;  // What was read but looks like a mistake. For the caller to print.
};

// Reads and checks every row, and keeps none. `patterns` are file names or globs. Bad input, and files with
// no row at all, are an InputError.
RowFiles survey_rows(const std::vector<std::string>& patterns, const RowFormat& format);

}  // namespace shoal
