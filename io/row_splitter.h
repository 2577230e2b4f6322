// Splits delimited text in memory into rows of cells.
#pragma once

#include <array>
#include <deque>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "shoal/framework/base.h"

namespace shoal {

// Cells come out as UTF-8, without their quotes and without the blanks around them. A cell that is not UTF-8
// is taken as Windows-1252. With a space as the delimiter, a run of spaces counts once.
class RowSplitter {
 public:
  enum class Status : std::uint8_t {
    row,
    open_quote,   // The text ends inside quotes.
    stray_quote,  // A quote runs over a line break, and text follows where it closes.
    zero_byte,
  };

  struct Result {
    Status status = Status::row;
    std::size_t size = 0;  // The bytes used, with the line break.
    Index lines = 1;
  };

  // Dropped around a cell, like blanks. Pasted text brings no-break and zero-width spaces, and joined files
  // bring byte-order marks.
  static constexpr std::array<std::string_view, 3> kInvisibleLetters{"\u00a0", "\u200b", "\ufeff"};

  explicit RowSplitter(std::string delimiter);

  // From now on, a quote that is not closed on its line is text.
  void keep_cells_on_one_line() { cells_span_lines_ = false; }

  // Splits the first row of `text`, which must end with a line break: LF, CRLF or CR.
  Result split(std::string_view text);

  // Valid while the text is, until the next split.
  std::span<const std::string_view> cells() const { return cells_; }
  const std::string& delimiter() const { return delimiter_; }

 private:
  bool is_blank(char letter) const;
  bool is_delimiter(const char* position) const;
  const char* skip_blanks(const char* position) const;
  const char* take_plain_cell(const char* begin, Result& result);
  const char* take_quoted_cell(const char* quote, const char* end, Result& result);
  std::string_view as_utf8(std::string_view cell);

  std::string delimiter_;
  bool cells_span_lines_ = true;
  std::array<bool, 256> stops_scan_{};
  std::vector<std::string_view> cells_;
  std::deque<std::string> rewritten_cells_;
};

// Two stray quotes make one row of all the lines from one to the other. For a row of several lines, these are
// the first and the last, each with a line break, if each has `width` cells by itself.
std::optional<std::array<std::string, 2>> outer_lines_as_rows(std::string_view row,
                                                              const std::string& delimiter,
                                                              std::size_t width);

// For such lines that also read as rows. `table` is the job's table that has the key.
[[noreturn]] void refuse_ambiguous_quotes(const std::string& name, Index line, Index lines,
                                          std::string_view table);

}  // namespace shoal
