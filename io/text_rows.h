// Turns the delimited text of one file, piece by piece, into raw rows. It does no I/O.
#pragma once

#include <string>
#include <string_view>

#include "shoal/io/row_header.h"
#include "shoal/io/row_notes.h"

namespace shoal {

// Several threads may use one at a time. Bad input is an InputError with the file, line, column and cause.
class TextRows {
 public:
  static constexpr std::size_t kHeadBytes = DelimitedReader::kLongestRow + (std::size_t{1} << 16U);

  // `head` is the first kHeadBytes or more of the text from open_text, or all of it. `name` is for messages.
  // The format must outlive the object.
  TextRows(std::string name, std::string_view head, const RowFormat& format);
  // The same, with the `layout` that another has found.
  TextRows(std::string name, RowLayout layout, const RowFormat& format)
      : name_(std::move(name)), format_(format), layout_(std::move(layout)) {}

  // Titles and the header. The rows begin after these bytes, on the line after these lines.
  TextSpan preamble() const { return layout_.preamble; }
  const RowLayout& layout() const { return layout_; }

  // The longest start of `text` that is known to hold only whole rows; perhaps none of it. `text` begins with
  // a row, on `first_line`, and the file goes on after it. At most 2 MiB are left over.
  TextSpan whole_rows(std::string_view text, Index first_line) const;

  // Appends the rows of `text` to a raw block. The text is one or more spans from `whole_rows`, or runs from
  // the start of a row to the end of the file. The rows do not depend on how the file was cut, and the same
  // bad ones are skipped with `notes` and without.
  void parse(std::string_view text, Index first_line, const RowReading& reading, RowBlock& block,
             RowNotes* notes = nullptr) const;

 private:
  std::string name_;
  const RowFormat& format_;
  RowLayout layout_;
};

}  // namespace shoal
