#include "shoal/io/row_header.h"

#include <algorithm>
#include <charconv>

#include "shoal/framework/error.h"
#include "shoal/io/header_names.h"
#include "shoal/io/text.h"

namespace shoal {
namespace {

std::vector<const ColumnSpec*> columns_missing_from(Cells names, const RowFormat& format) {
  std::vector<const ColumnSpec*> missing;
  for (const ColumnSpec& column : format.columns) {
    if (!is_column_number(column.from) && columns_named(names, column.from).empty()) {
      missing.push_back(&column);
    }
  }
  return missing;
}

// Moves past titles and comments, to the first row that names every column. If there is none, the row that
// comes nearest is taken for the header that was meant.
void move_to_header(DelimitedReader& reader, const RowFormat& format) {
  std::string refusal;
  std::size_t fewest_missing = format.columns.size() + 1;
  for (int skipped = 0; skipped <= kMostTitleRows; ++skipped) {
    const std::vector<const ColumnSpec*> missing = columns_missing_from(reader.cells(), format);
    if (missing.empty()) {
      return;
    }
    if (missing.size() < fewest_missing) {
      fewest_missing = missing.size();
      refusal = fmt::format(
          "{}: found no column {} among {}, split at {}; set data.columns.{}.from to its name or number{}",
          reader.where(), excerpt(missing.front()->from), listed(reader.cells()), excerpt(reader.delimiter()),
          missing.front()->name,
          missing.size() == format.columns.size() ? ", and data.header = false if the file has no header"
                                                  : "");
    }
    if (!reader.next()) {
      break;
    }
  }
  refuse("{}", refusal);
}

std::size_t place_of(const ColumnSpec& column, const DelimitedReader& reader, std::size_t width) {
  if (is_column_number(column.from)) {
    std::size_t number = 0;
    std::from_chars(column.from.data(), column.from.data() + column.from.size(), number);
    require(number >= 1 && number <= width,
            "{}: data.columns.{}.from is {}, but the columns are numbered 1 to {}", reader.where(),
            column.name, column.from, width);
    return number - 1;
  }
  const std::vector<std::size_t> places = columns_named(reader.cells(), column.from);
  if (places.size() > 1) {
    refuse("{}: {} may be column {} or {}; set data.columns.{}.from to its number", reader.where(),
           excerpt(column.from), places[0] + 1, places[1] + 1, column.name);
  }
  return places.front();
}

}  // namespace

std::optional<RowLayout> find_row_layout(DelimitedReader& reader, const RowFormat& format) {
  if (!reader.next()) {
    return std::nullopt;
  }
  RowLayout layout;
  if (format.header) {
    move_to_header(reader, format);
    const Cells names = reader.cells().first(filled_width(reader.cells()));
    layout.header.assign(names.begin(), names.end());
  }
  layout.padded_width = reader.cells().size();
  layout.width = format.header ? layout.header.size() : layout.padded_width;
  for (const ColumnSpec& column : format.columns) {
    require(
        format.header || is_column_number(column.from),
        "{}: with data.header = false the columns have no names; set data.columns.{}.from to a number from 1",
        reader.where(), column.name);
    layout.places.push_back(place_of(column, reader, layout.width));
  }
  return layout;
}

}  // namespace shoal
