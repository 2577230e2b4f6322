#include "shoal/io/row_splitter.h"

#include <algorithm>

#include "shoal/framework/error.h"
#include "shoal/io/text.h"

namespace shoal {
namespace {

constexpr unsigned char kFirstNonAscii = 0x80;

bool is_line_break(char letter) {
  return letter == '\n' || letter == '\r';
}

std::string_view without_invisible_padding(std::string_view cell) {
  const auto strip = [&cell](std::string_view padding) {
    cell.remove_prefix(cell.starts_with(padding) ? padding.size() : 0);
    cell.remove_suffix(cell.ends_with(padding) ? padding.size() : 0);
  };
  std::size_t size_before = 0;
  while (cell.size() != size_before) {
    size_before = cell.size();
    strip(" ");
    std::ranges::for_each(RowSplitter::kInvisibleLetters, strip);
  }
  return cell;
}

// The quote that closes a cell, or `end`.
const char* find_closing_quote(const char* position, const char* end) {
  position = std::find(position, end, '"');
  while (position != end && position[1] == '"') {
    position = std::find(position + 2, end, '"');
  }
  return position;
}

std::string with_single_quotes(std::string_view doubled) {
  std::string text;
  for (std::size_t i = 0; i < doubled.size(); i += doubled[i] == '"' ? 2 : 1) {
    text += doubled[i];
  }
  return text;
}

}  // namespace

RowSplitter::RowSplitter(std::string delimiter) : delimiter_(std::move(delimiter)) {
  constexpr std::string_view kReserved("\"\r\n\0", 4);
  require(!delimiter_.empty() && delimiter_.find_first_of(kReserved) == std::string::npos,
          "data.delimiter cannot be {}: it needs a character, and no quote or line break",
          excerpt(delimiter_));
  std::fill(stops_scan_.begin() + kFirstNonAscii, stops_scan_.end(), true);
  for (const char letter : {'\0', '\n', '\r', delimiter_.front()}) {
    stops_scan_[static_cast<unsigned char>(letter)] = true;
  }
}

inline bool RowSplitter::is_blank(char letter) const {
  return letter == ' ' || (letter == '\t' && delimiter_.front() != '\t');
}

// Never reads past the text, since the final line break matches no part of a delimiter.
inline bool RowSplitter::is_delimiter(const char* position) const {
  for (const char letter : delimiter_) {
    if (*position++ != letter) {
      return false;
    }
  }
  return true;
}

inline const char* RowSplitter::skip_blanks(const char* position) const {
  while (is_blank(*position) && !is_delimiter(position)) {
    ++position;
  }
  return position;
}

std::string_view RowSplitter::as_utf8(std::string_view cell) {
  return is_utf8(cell) ? cell : rewritten_cells_.emplace_back(utf8_from_windows_1252(cell));
}

inline const char* RowSplitter::take_plain_cell(const char* begin, Result& result) {
  const char* position = begin;
  bool is_ascii = true;
  for (;; ++position) {
    while (!stops_scan_[static_cast<unsigned char>(*position)]) {
      ++position;
    }
    if (is_line_break(*position) || is_delimiter(position)) {
      break;
    }
    if (*position == '\0') {
      result.status = Status::zero_byte;
      break;
    }
    is_ascii = is_ascii && static_cast<unsigned char>(*position) < kFirstNonAscii;
  }
  const char* last = position;
  while (last != begin && is_blank(last[-1])) {
    --last;
  }
  cells_.emplace_back(begin, static_cast<std::size_t>(last - begin));
  if (!is_ascii) {
    cells_.back() = without_invisible_padding(as_utf8(cells_.back()));
  }
  return position;
}

const char* RowSplitter::take_quoted_cell(const char* quote, const char* end, Result& result) {
  const char* limit = cells_span_lines_ ? end : std::find_if(quote, end, is_line_break);
  const char* closing = find_closing_quote(quote + 1, limit);
  if (closing == limit) {
    if (!cells_span_lines_) {
      return take_plain_cell(quote, result);
    }
    result.status = Status::open_quote;
    return end;
  }
  std::string_view cell(quote + 1, closing);
  const Index line_breaks = count_line_breaks(cell);
  const char* position = skip_blanks(closing + 1);
  if (!is_line_break(*position) && !is_delimiter(position)) {
    if (line_breaks == 0) {
      // The quotes belong to the text, as in: "Heat" (1995).
      return take_plain_cell(quote, result);
    }
    result.status = Status::stray_quote;
  }
  if (cell.find('\0') != std::string_view::npos) {
    result.status = Status::zero_byte;
  }
  if (cell.find('"') != std::string_view::npos) {
    cell = rewritten_cells_.emplace_back(with_single_quotes(cell));
  }
  cells_.push_back(as_utf8(cell));
  result.lines += line_breaks;
  return position;
}

RowSplitter::Result RowSplitter::split(std::string_view text) {
  cells_.clear();
  if (!rewritten_cells_.empty()) {
    rewritten_cells_.clear();
  }
  constexpr std::string_view kByteOrderMark = "\ufeff";
  const char* position = text.data() + (text.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0);
  const char* end = text.data() + text.size();
  const bool spaces_merge = delimiter_.size() == 1 && delimiter_.front() == ' ';
  Result result;
  for (;; position += delimiter_.size()) {
    while (spaces_merge && is_blank(*position)) {
      ++position;
    }
    position = skip_blanks(position);
    position = *position == '"' ? take_quoted_cell(position, end, result) : take_plain_cell(position, result);
    if (result.status != Status::row) {
      return result;
    }
    if (is_line_break(*position)) {
      break;
    }
  }
  const bool is_crlf = *position == '\r' && position + 1 != end && position[1] == '\n';
  result.size = static_cast<std::size_t>(position - text.data()) + (is_crlf ? 2 : 1);
  return result;
}

std::optional<std::array<std::string, 2>> outer_lines_as_rows(std::string_view row,
                                                              const std::string& delimiter,
                                                              std::size_t width) {
  constexpr std::string_view kLineBreaks = "\r\n";
  row = row.substr(0, row.find_last_not_of(kLineBreaks) + 1);
  std::array lines{std::string(row.substr(0, row.find_first_of(kLineBreaks))) + '\n',
                   std::string(row.substr(row.find_last_of(kLineBreaks) + 1)) + '\n'};
  RowSplitter splitter(delimiter);
  splitter.keep_cells_on_one_line();
  for (const std::string& line : lines) {
    if (splitter.split(line).status != RowSplitter::Status::row || splitter.cells().size() != width) {
      return std::nullopt;
    }
  }
  return lines;
}

void refuse_ambiguous_quotes(const std::string& name, Index line, Index lines, std::string_view table) {
  refuse(
      "{}, line {}: a quote opens and closes on line {}, yet both lines read as rows by themselves; set "
      "{}.multiline to false if they are, or to true if a cell holds these line breaks",
      name, line, line + lines - 1, table);
}

}  // namespace shoal
