// Streams the rows of a CSV, TSV or similar file in bounded memory.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "shoal/io/byte_source.h"
#include "shoal/io/row_splitter.h"

namespace shoal {

struct TextSpan {
  std::size_t bytes = 0;
  Index lines = 0;
};

class DelimitedReader {
 public:
  static constexpr std::size_t kLongestRow = std::size_t{1} << 20U;

  // `text` is as from open_text. With an empty `delimiter`, Excel's "sep=" line or else the first rows
  // decide.
  DelimitedReader(std::unique_ptr<ByteSource> text, const std::string& delimiter);

  // From now on, a quote that is not closed on its line is text.
  void keep_cells_on_one_line() { splitter_.keep_cells_on_one_line(); }

  // Moves to the next row that has a cell with something in it. False at the end of the file.
  bool next();

  // Valid until the next row.
  std::span<const std::string_view> cells() const { return splitter_.cells(); }

  // The row as it is written, with its last line break. Valid until the next row.
  std::string_view text() const {
    return {buffer_.data() + (row_offset_ - buffer_offset_), buffer_.data() + begin_};
  }

  const std::string& delimiter() const { return splitter_.delimiter(); }
  const std::string& name() const { return source_->name(); }

  // The line on which the row starts, from 1.
  Index line() const { return line_; }

  // The bytes and lines of the text that come before the row, and that come before the next one.
  TextSpan before_row() const { return {row_offset_, line_ - 1}; }
  TextSpan through_row() const { return {buffer_offset_ + begin_, next_line_ - 1}; }

  // "FILE, line N", for messages.
  std::string where() const;

 private:
  std::string_view whole_lines() const { return {buffer_.data() + begin_, lines_end_ - begin_}; }
  void refill();
  std::string take_separator_line();

  std::unique_ptr<ByteSource> source_;
  RowSplitter splitter_{","};
  std::vector<char> buffer_;
  std::size_t begin_ = 0;      // Of the unread bytes.
  std::size_t lines_end_ = 0;  // Just after their last line break.
  std::size_t end_ = 0;
  std::size_t buffer_offset_ = 0;  // In the text.
  std::size_t row_offset_ = 0;
  bool source_ended_ = false;
  Index line_ = 1;
  Index next_line_ = 1;
};

}  // namespace shoal
