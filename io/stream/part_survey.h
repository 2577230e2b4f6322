// One task of a first pass: a span of text or a row group.
#pragma once

#include "shoal/io/stream/file_index.h"
#include "shoal/io/stream/source_file.h"

namespace shoal {

class ParquetRows;

// Where a row seems to begin, at `cut` or less than `reach` bytes after it. Only the text before it can tell
// for sure, as it may be inside quotes. It is never inside a CRLF.
Index guess_row_start(SourceText& source, const RowFormat& format, Index cut, Index reach);

// Some text of a file, from what is taken to be the start of a row.
class TextPart {
 public:
  struct Findings {
    FileIndex index;
    // After the last whole row. It is short of the part's end if that is not the end of a row.
    Index next_byte = 0;
    Index next_line = 0;
  };

  TextPart(SourceText& source, Extent bytes);

  Index line_breaks() const { return line_breaks_; }
  Findings survey(const RowFormat& format, const RowReading& reading, Index first_line) const;

 private:
  TextSpan next_piece(std::string_view rest, Index line) const;

  TextRows rows_;
  Extent bytes_;
  bool ends_file_;
  std::string text_;
  Index line_breaks_;
};

FileIndex survey_group(const ParquetRows& file, Index group, const RowFormat& format,
                       const RowReading& reading);

}  // namespace shoal
