// Rows from text in memory, for tests of what is read.
#pragma once

#include <fmt/format.h>

#include <string>
#include <string_view>

#include "shoal/io/column_options.h"
#include "shoal/io/text_rows.h"

namespace shoal::testing {

// `toml` has the keys of a job's [data].
inline RowFormat row_format(std::string_view toml) {
  Options data = Options::from_text(toml, "job");
  RowFormat format = read_row_format(data);
  data.refuse_unknown_keys();
  return format;
}

// The raw rows of a file's text, read as by one who gets `piece` more bytes at a time.
inline RowBlock parse_in_pieces(const RowFormat& format, std::string_view text, std::size_t piece,
                                const RowReading& reading, RowNotes* notes) {
  const TextRows rows("rows.csv", text, format);
  RowBlock block = format.empty_block();
  Index line = rows.preamble().lines + 1;
  text.remove_prefix(rows.preamble().bytes);
  for (std::size_t known = piece; !text.empty(); known += piece) {
    const TextSpan span =
        known < text.size() ? rows.whole_rows(text.substr(0, known), line) : TextSpan{text.size()};
    // A copy of just this size lets a sanitizer see a read past either end.
    const std::vector<char> copy(text.begin(), text.begin() + span.bytes);
    RowNotes new_notes;
    rows.parse({copy.data(), copy.size()}, line, reading, block, notes == nullptr ? nullptr : &new_notes);
    if (notes != nullptr) {
      notes->merge(RowNotes::from_serialized(new_notes.serialized()));
    }
    text.remove_prefix(span.bytes);
    known -= span.bytes;
    line += span.lines;
  }
  return block;
}

// Equal for equal blocks, NaNs included.
inline std::string printed(const RowBlock& block) {
  std::string text = fmt::format("{} rows", block.rows);
  for (const RowColumn& column : block.columns) {
    text += fmt::format("\n{}; {}; {}; {}; {}", fmt::join(column.numbers, " "), fmt::join(column.times, " "),
                        fmt::join(column.offsets, " "), fmt::join(column.ids, " "),
                        fmt::join(column.weights, " "));
  }
  return text;
}

}  // namespace shoal::testing
