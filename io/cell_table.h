// A short run of rows, split into cells, that is small enough to stay in the cache while its columns are
// read.
#pragma once

#include <string_view>
#include <vector>

#include "shoal/io/header_names.h"
#include "shoal/io/row_header.h"

namespace shoal {

// Holds a copy of each row's cells up to the last one that is used.
class CellTable {
 public:
  static constexpr Index kMostRows = 128;
  // How many bytes before the end of any cell may be read.
  static constexpr std::size_t kMargin = 8;

  // The cells at one place of all rows.
  struct Column {
    const char* text;
    const std::uint32_t* bounds;
    std::size_t stride;
    bool has_quotes;

    std::string_view operator[](Index row) const {
      const std::uint32_t* bound = bounds + row * stride;
      const char* first = text + bound[0] + 1;
      const std::size_t size = bound[1] - bound[0] - 1;
      if (!has_quotes) {
        return {first, size};
      }
      const auto quotes = static_cast<std::size_t>(*first == '"');
      return {first + quotes, size - 2 * quotes};
    }
  };

  // The layout must outlive the table.
  explicit CellTable(const RowLayout& layout);

  // Adds the first row of `text` and gives its size, with its line break, if it is plain: one line of UTF-8,
  // with no quotes inside its cells and no blanks around them, of the right width, and neither empty nor like
  // the header. Otherwise gives 0, and the row is left to RowSplitter, as are those near the end of the text.
  std::size_t add_plain_row(std::string_view text, Index line);
  // `cells` has the width of the layout, or more.
  void add_row(Cells cells, Index line);
  void clear();

  Index rows() const { return count_of(lines_); }
  bool is_full() const { return rows() == kMostRows || text_size_ >= kEnoughText; }
  Index line(Index row) const { return lines_[row]; }
  Column column(std::size_t place) const {
    return {text_.data(), bounds_.data() + place, stride_, has_quotes_};
  }

 private:
  static constexpr std::size_t kEnoughText = std::size_t{1} << 16U;

  // Returns the bounds of the next row, with room for so many more of them and for its text.
  std::uint32_t* make_room(std::size_t bounds, std::size_t bytes);
  void grow(std::size_t bounds, std::size_t bytes);
  bool fits_layout(const std::uint32_t* bounds, std::size_t cells) const;

  const RowLayout& layout_;
  bool has_plain_rows_;     // The delimiter allows them.
  std::size_t stride_ = 1;  // Of a row in `bounds_`.
  std::vector<char> text_;  // A cell that begins with a quote here is in quotes.
  bool has_quotes_ = false;
  std::size_t text_size_ = kMargin;
  // For each row, the place in `text_` of the byte before its first cell and of the byte after each cell.
  std::vector<std::uint32_t> bounds_;
  std::vector<Index> lines_;
};

}  // namespace shoal
