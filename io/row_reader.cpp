#include "shoal/io/row_reader.h"

#include <algorithm>
#include <utility>

#include "shoal/framework/error.h"
#include "shoal/io/header_names.h"
#include "shoal/io/ids.h"
#include "shoal/io/text.h"
#include "shoal/io/text_source.h"

namespace shoal {

RowReader::RowReader(const std::string& path, const RowFormat& format, TimeReading times, RowNotes* notes)
    : reader_(open_text(path), format.delimiter),
      format_(format),
      times_(times),
      notes_(notes),
      layout_(find_row_layout(reader_, format)),
      is_before_first_row_(layout_ && !format.header) {}

bool RowReader::next() {
  if (std::exchange(is_before_first_row_, false)) {
    return true;
  }
  while (reader_.next()) {
    if (!repeats_header()) {
      return true;
    }
  }
  return false;
}

// As where files were joined with cat.
bool RowReader::repeats_header() const {
  const Cells cells = reader_.cells();
  return format_.header && std::ranges::equal(cells.first(filled_width(cells)), layout_->header);
}

// A missing or an extra cell shifts the others, so only empty cells past the last column may come and go.
void RowReader::check_width() const {
  const Cells cells = reader_.cells();
  const std::size_t width = layout_->width;
  if (cells.size() >= width && filled_width(cells) <= layout_->padded_width) {
    return;
  }
  refuse("{}: the row has {} cell{} where the {} has {}, split at {}{}", reader_.where(), cells.size(),
         cells.size() == 1 ? "" : "s", format_.header ? "header" : "first row", width,
         excerpt(reader_.delimiter()),
         cells.size() > width ? "; put quotes around a cell that holds the delimiter" : "");
}

void RowReader::append_to(RowBlock& block) {
  check_width();
  for (std::size_t c = 0; c < format_.columns.size(); ++c) {
    const std::size_t place = layout_->places[c];
    try {
      append_cell(reader_.cells()[place], format_.columns[c], block.columns[c]);
    } catch (const InputError& error) {
      refuse("{}, column {} ({}): {}", reader_.where(), place + 1, format_.columns[c].name, error.what());
    }
  }
  ++block.rows;
}

void RowReader::append_cell(std::string_view cell, const ColumnSpec& spec, RowColumn& column) {
  switch (spec.type) {
    case ColumnSpec::Type::label:
      column.numbers.push_back(parse_label(cell));
      break;
    case ColumnSpec::Type::time: {
      const ParsedTime parsed = parse_time(cell);
      if (notes_ != nullptr) {
        notes_->times.add(cell, parsed, [this] { return reader_.where(); });
      }
      column.times.push_back(times_.of(parsed).seconds);
      break;
    }
    case ColumnSpec::Type::id:
      append_id(cell, spec, column);
      column.offsets.push_back(count_of(column.ids));
      break;
    case ColumnSpec::Type::id_list:
      split_list(cell, spec, entries_);
      for (const ListEntry& entry : entries_) {
        append_id(entry.id, spec, column);
        if (column.weighted) {
          column.weights.resize(column.ids.size(), entry.weight);
        }
      }
      column.offsets.push_back(count_of(column.ids));
      break;
  }
}

void RowReader::append_id(std::string_view text, const ColumnSpec& spec, RowColumn& column) {
  const std::optional<ParsedId> parsed = parse_id(text);
  if (!parsed) {
    return;
  }
  if (parsed->is_hashed && notes_ != nullptr) {
    note_odd_id(text, spec);
  }
  column.ids.push_back(parsed->id);
}

void RowReader::note_odd_id(std::string_view text, const ColumnSpec& spec) {
  if (text.find('\n') != std::string_view::npos || text.find('\r') != std::string_view::npos) {
    refuse("the id {} spans lines; is a quote out of place?", excerpt(text));
  }
  const bool is_missing = looks_missing(text);
  if ((is_missing || looks_rounded(text)) && !notes_->odd_ids.contains(spec.name)) {
    notes_->odd_ids[spec.name] = fmt::format(
        "{}: the {} {} {}", reader_.where(), spec.name, excerpt(text),
        is_missing ? "is an id like any other; if it marks a missing one, leave the cell empty"
                   : "looks rounded by a spreadsheet, which merges ids; export the column as text");
  }
}

}  // namespace shoal
