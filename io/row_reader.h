// Streams the examples of one file of delimited text.
#pragma once

#include <map>

#include "shoal/io/row_cells.h"
#include "shoal/io/row_header.h"
#include "shoal/io/time_survey.h"

namespace shoal {

// What a first pass notices, apart from the values.
struct RowNotes {
  TimeSurvey times;
  std::map<std::string, std::string> odd_ids;  // The first warning about each column.
};

// Bad input is an InputError that names the file, line, column and cause.
class RowReader {
 public:
  // The format, and the notes if there are any, must outlive the reader.
  RowReader(const std::string& path, const RowFormat& format, TimeReading times, RowNotes* notes = nullptr);

  // Moves to the next example. False at the end of the file.
  bool next();
  void append_to(RowBlock& block);

 private:
  bool repeats_header() const;
  void check_width() const;
  void append_cell(std::string_view cell, const ColumnSpec& spec, RowColumn& column);
  void append_id(std::string_view text, const ColumnSpec& spec, RowColumn& column);
  void note_odd_id(std::string_view text, const ColumnSpec& spec);

  DelimitedReader reader_;
  const RowFormat& format_;
  TimeReading times_;
  RowNotes* notes_;
  std::optional<RowLayout> layout_;
  bool is_before_first_row_;  // The text's current row is an example that `next` has yet to give.
  std::vector<ListEntry> entries_;
};

}  // namespace shoal
