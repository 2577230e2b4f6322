// Reads the columns of a table of cells into a raw block.
#pragma once

#include "shoal/framework/extent.h"
#include "shoal/io/cell_table.h"
#include "shoal/io/row_cells.h"

namespace shoal {

// It goes a column at a time, as the cells of one are alike. Integers and words are read eight letters at a
// time, and all other cells by CellReader.
class CellColumns {
 public:
  // All arguments must outlive it. `name` is the file's.
  CellColumns(const std::string& name, const RowFormat& format, const RowLayout& layout,
              const RowReading& reading, const CellTable& table);

  // Appends these rows of the table. If any is bad, it changes neither the block nor the notes, and throws an
  // InputError. That is about the first fault only if there is one row.
  void append(Extent rows, RowBlock& block, RowNotes* notes);

 private:
  std::string where() const;
  void append_column(std::size_t index, RowColumn& column, RowNotes* notes);
  void append_numbers(const ColumnSpec& spec, CellReader& reader, float* numbers);
  void append_ids(const ColumnSpec& spec, CellReader& reader, bool takes_notes, RowColumn& column);

  const std::string& name_;
  const RowFormat& format_;
  const RowLayout& layout_;
  const RowReading& reading_;
  const CellTable& table_;
  Extent rows_;
  Index row_ = 0;  // With the next, the cell that a CellReader has in hand.
  std::size_t place_ = 0;
};

}  // namespace shoal
