#include "shoal/io/text_rows.h"

#include <algorithm>

#include "shoal/framework/error.h"
#include "shoal/framework/wording.h"
#include "shoal/io/cell_columns.h"

namespace shoal {
namespace {

using Status = RowSplitter::Status;

constexpr std::size_t kLongestRow = DelimitedReader::kLongestRow;
constexpr std::string_view kLineBreaks = "\r\n";

// Up to the last line break, and with it.
std::string_view whole_lines(std::string_view text) {
  const auto last = std::find_if(text.rbegin(), text.rend(), [](char c) { return c == '\n' || c == '\r'; });
  return text.substr(0, text.rend() - last);
}

// With its line break, which it must have.
std::size_t first_line_size(std::string_view text) {
  // In stretches, or a file with only one kind of line break would be searched to its end for the other.
  constexpr std::size_t kStretch = 512;
  for (std::size_t begin = 0;; begin += kStretch) {
    const std::string_view stretch = text.substr(begin, kStretch);
    const std::size_t feed = stretch.find('\n');
    const std::size_t place = std::min(feed, stretch.substr(0, feed).find('\r'));
    if (place != std::string_view::npos) {
      return begin + place + (text.substr(begin + place).starts_with(kLineBreaks) ? 2 : 1);
    }
  }
}

// A cell that stays open begins with an odd run of quotes, and has only even ones after that.
bool may_end_in_quotes(std::string_view line, std::string_view delimiter) {
  for (std::size_t last = line.rfind('"'); last != std::string_view::npos; last = line.rfind('"')) {
    line = line.substr(0, line.find_last_not_of('"', last) + 1);
    if ((last + 1 - line.size()) % 2 == 1) {
      return line.empty() || line.ends_with(delimiter) || line.ends_with(' ') || line.ends_with('\t') ||
             line.ends_with("\ufeff");
    }
  }
  return false;
}

[[noreturn]] void refuse_long_row(const std::string& name, Index line) {
  refuse("{}, line {}: the row is longer than the limit of 1 MiB; is this not text?", name, line);
}

// Splits the first row of whole lines. One whose quote is not closed properly, within the longest row, is
// taken to end with its first line, so that all passes agree on where the next one begins.
RowSplitter::Result split_row(RowSplitter& splitter, std::string_view lines) {
  RowSplitter::Result result = splitter.split(lines);
  if (result.status != Status::row || (result.size > kLongestRow && result.lines > 1)) {
    result.size = first_line_size(lines);
    result.lines = 1;
    const bool has_zero = lines.substr(0, result.size).find('\0') != std::string_view::npos;
    result.status = has_zero ? Status::zero_byte : Status::open_quote;
  }
  return result;
}

RowSplitter splitter_for(const RowLayout& layout, const RowFormat& format) {
  RowSplitter splitter(layout.delimiter);
  if (format.multiline == false) {
    splitter.keep_cells_on_one_line();
  }
  return splitter;
}

RowLayout layout_of(const std::string& name, std::string_view head, const RowFormat& format) {
  if (head.size() >= TextRows::kHeadBytes) {
    // A CR in the last byte may be half of a CRLF.
    head =
        whole_lines(head.substr(0, TextRows::kHeadBytes - (head[TextRows::kHeadBytes - 1] == '\r' ? 1 : 0)));
    if (head.empty()) {
      refuse_long_row(name, 1);
    }
  }
  DelimitedReader reader(std::make_unique<MemorySource>(name, head), format.delimiter);
  if (format.multiline == false) {
    reader.keep_cells_on_one_line();
  }
  RowLayout layout = find_row_layout(reader, format);
  // The reader ends the text with a line break of its own.
  layout.preamble.bytes = std::min(layout.preamble.bytes, head.size());
  layout.preamble.lines = count_line_breaks(head.substr(0, layout.preamble.bytes));
  return layout;
}

// One call of TextRows::parse.
class Parser {
 public:
  Parser(const std::string& name, const RowFormat& format, const RowLayout& layout, const RowReading& reading,
         RowBlock& block, RowNotes* notes)
      : name_(name),
        format_(format),
        layout_(layout),
        block_(block),
        notes_(notes),
        splitter_(splitter_for(layout, format)),
        table_(layout),
        columns_(name, format, layout, reading, table_) {}

  void parse_lines(std::string_view lines, Index line) {
    while (!lines.empty()) {
      TextSpan row{table_.add_plain_row(lines, line), 1};
      if (row.bytes == 0) {
        row = add_any_row(lines, line);
      }
      lines.remove_prefix(row.bytes);
      line += row.lines;
      if (table_.is_full()) {
        flush();
      }
    }
    flush();
  }

 private:
  TextSpan add_any_row(std::string_view lines, Index line) {
    const RowSplitter::Result result = split_row(splitter_, lines);
    if (result.status == Status::zero_byte) {
      flush();
      refuse("{}, line {}: found a zero byte, so the file is damaged or is not text", name_, line);
    }
    if (result.size > kLongestRow) {
      flush();
      refuse_long_row(name_, line);
    }
    if (result.lines > 1 && !format_.multiline && outer_lines_are_rows(lines.substr(0, result.size))) {
      flush();
      refuse_ambiguous_quotes(name_, line, result.lines, format_.table);
    }
    if (result.status == Status::row) {
      add_cells(splitter_.cells(), line);
    } else {
      reject_unsplit(line, "a quote opens and is not closed at the end of its cell");
    }
    return {result.size, result.lines};
  }

  bool outer_lines_are_rows(std::string_view row) const {
    const auto lines = outer_lines_as_rows(row, layout_.delimiter, layout_.width);
    if (!lines) {
      return false;
    }
    RowFormat strict = format_;
    strict.multiline = false;
    strict.skips_bad_rows = false;
    RowBlock block = strict.empty_block();
    try {
      Parser(name_, strict, layout_, {}, block, nullptr).parse_lines(lines->front() + lines->back(), 1);
    } catch (const InputError&) {
      return false;
    }
    return true;
  }

  void add_cells(Cells cells, Index line) {
    const std::size_t filled = filled_width(cells);
    if (filled == 0 && cells.size() > 1 && format_.warns_of_empty_rows && notes_ != nullptr) {
      notes_->oddities.try_emplace(" empty rows",
                                   fmt::format("{}, line {}: rows with only empty cells get no results; copy "
                                               "a key with --columns to match the others",
                                               name_, line));
    }
    // Files that were joined with cat repeat their header.
    if (filled == 0 || std::ranges::equal(cells.first(filled), layout_.header)) {
      return;
    }
    require(layout_.width > 0, "{}, line {}: more than 1 MiB of empty lines comes first", name_, line);
    // A missing or an extra cell shifts the others, so only empty cells past the last column may come and go.
    if (cells.size() >= layout_.width && filled <= layout_.padded_width) {
      table_.add_row(cells, line);
      return;
    }
    reject_unsplit(
        line, fmt::format(
                  "the row has {} where the {} has {}, split at {}{}", counted(count_of(cells), "cell"),
                  layout_.header.empty() ? "first row" : "header", layout_.width, excerpt(layout_.delimiter),
                  cells.size() > layout_.width ? "; put quotes around a cell that holds the delimiter" : ""));
  }

  void reject_unsplit(Index line, std::string_view cause) {
    flush();  // An earlier row may be bad too.
    reject(fmt::format("{}, line {}: {}", name_, line, cause), line);
  }

  void reject(std::string_view fault, Index line) {
    const bool may_be_header = format_.header == false && line == layout_.preamble.lines + 1;
    require(
        format_.skips_bad_rows, "{}{}", fault,
        may_be_header ? fmt::format("; if this line is a header, set {}.header = true", format_.table) : "");
    if (notes_ != nullptr) {
      notes_->skip_row(fault);
    }
  }

  void flush() {
    if (table_.rows() > 0) {
      append({0, table_.rows()});
      table_.clear();
    }
  }

  // Halves the rows until a bad one stands alone.
  void append(Extent rows) {
    try {
      columns_.append(rows, block_, notes_);
      return;
    } catch (const InputError& error) {
      if (rows.size() == 1) {
        reject(error.what(), table_.line(rows.begin));
        return;
      }
    }
    const Index middle = rows.begin + rows.size() / 2;
    append({rows.begin, middle});
    append({middle, rows.end});
  }

  const std::string& name_;
  const RowFormat& format_;
  const RowLayout& layout_;
  RowBlock& block_;
  RowNotes* notes_;
  RowSplitter splitter_;
  CellTable table_;
  CellColumns columns_;
};

}  // namespace

TextRows::TextRows(std::string name, std::string_view head, const RowFormat& format)
    : name_(std::move(name)), format_(format), layout_(layout_of(name_, head, format)) {}

TextSpan TextRows::whole_rows(std::string_view text, Index first_line) const {
  // A CR in the last byte may be half of a CRLF.
  const std::string_view lines = whole_lines(text.substr(0, text.size() - (text.ends_with('\r') ? 1 : 0)));
  RowSplitter splitter = splitter_for(layout_, format_);
  std::string_view rest = lines;
  // Only a quote can keep a line from ending its row.
  while (!rest.empty()) {
    rest.remove_prefix(whole_lines(rest.substr(0, rest.find('"'))).size());
    std::size_t size = rest.empty() ? 0 : first_line_size(rest);
    if (may_end_in_quotes(rest.substr(0, size), layout_.delimiter)) {
      const RowSplitter::Result result = splitter.split(rest);
      if (result.status == Status::open_quote && rest.size() <= kLongestRow) {
        break;
      }
      size = result.status == Status::row && result.size <= kLongestRow ? result.size : size;
    }
    rest.remove_prefix(size);
  }
  const std::string_view rows = lines.substr(0, lines.size() - rest.size());
  if (text.size() - lines.size() > kLongestRow) {
    refuse_long_row(name_, first_line + count_line_breaks(lines));
  }
  return {rows.size(), count_line_breaks(rows)};
}

void TextRows::parse(std::string_view text, Index first_line, const RowReading& reading, RowBlock& block,
                     RowNotes* notes) const {
  if (notes != nullptr && !layout_.warning.empty()) {
    notes->oddities.try_emplace("data.header", layout_.warning);
  }
  // The splitter needs a line break at the end, which a file may lack.
  std::string ended;
  if (whole_lines(text).size() != text.size()) {
    ended = std::string(text) + '\n';
    text = ended;
  }
  Parser(name_, format_, layout_, reading, block, notes).parse_lines(text, first_line);
}

}  // namespace shoal
