// Cells of a raw block that come from no decoder: those of a request, of a fixed column, and copied text.
#pragma once

#include "shoal/io/row_cells.h"

namespace shoal {

// Adds one source's cell. A number with several sources takes them in turn.
void append_cell(const ColumnSpec& spec, CellReader& reader, std::string_view cell, RowColumn& column);

// Gives the fixed columns their value from `first_row` on, whether a decoder has filled them or not. An
// InputError, which names no file, if it has found another value.
void apply_constants(const RowFormat& format, RowBlock& raw, Index first_row);
[[noreturn]] void refuse_other_than_constant(const ColumnSpec& spec);

// Of a column of type `text`.
void append_text(std::string_view text, RowColumn& column);
std::string text_at(const RowColumn& column, Index row);

}  // namespace shoal
