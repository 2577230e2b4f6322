// Streams the examples of one file of delimited text.
#pragma once

#include "shoal/io/row_finishing.h"
#include "shoal/io/text_rows.h"

namespace shoal {

// Bad input is an InputError that names the file, line, column and cause.
class RowReader {
 public:
  // What a first pass gathers.
  struct Survey {
    RowNotes notes;
    NumberStatistics statistics;
  };

  // The format, and the survey if there is one, must outlive the reader.
  RowReader(const std::string& path, const RowFormat& format, RowReading reading,
            const NumberStatistics& statistics, Survey* survey = nullptr);

  // Moves to the next example. False at the end of the file.
  bool next();
  void append_to(RowBlock& block) const { block.append(block_, row_); }

 private:
  std::string_view read_more();

  std::unique_ptr<ByteSource> source_;
  std::string text_;
  bool source_ended_ = false;
  const RowFormat& format_;
  TextRows rows_;
  RowReading reading_;
  RowFinisher finisher_;
  Survey* survey_;
  Index line_;
  RowBlock block_;
  Index row_ = 0;
};

}  // namespace shoal
