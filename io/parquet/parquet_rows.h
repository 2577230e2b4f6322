// Turns one Parquet file or batch, row group by row group, into raw rows.
#pragma once

#include <map>

#include "shoal/io/parquet/parquet_cells.h"
#include "shoal/io/parquet/parquet_sources.h"

namespace shoal {

// Keeps the file open. Several threads may use one at a time, each with a ParquetGroup of its own. Bad input
// is an InputError with the file, row, column and cause.
class ParquetRows {
 public:
  // The format must outlive the object.
  ParquetRows(const std::string& path, const RowFormat& format);
  ParquetRows(std::shared_ptr<const ColumnarData> data, const RowFormat& format);

  // Has the number of groups and their rows, bad ones included.
  const ColumnarData& file() const { return *file_; }

  // What decoding a group reads from the file: the stored size of the needed columns.
  Index bytes(Index group) const;

 private:
  friend class ParquetGroup;

  std::shared_ptr<const ColumnarData> file_;
  const RowFormat& format_;
  std::vector<std::vector<ParquetSource>> sources_;
};

// Decodes one row group from its start, on the calling thread. It holds a page and the dictionary of each
// needed column.
class ParquetGroup {
 public:
  // `rows` must outlive it, and stay where it is.
  ParquetGroup(const ParquetRows& rows, Index group, RowReading reading);

  // Stored rows that are yet to be decoded.
  Index left() const { return end_row_ - next_row_; }

  // Decodes the next `count` stored rows, or those that are left, and appends them to a raw block. The same
  // bad ones are skipped with `notes` and without.
  void decode(Index count, RowBlock& block, RowNotes* notes = nullptr);

 private:
  struct Column {
    std::unique_ptr<ParquetCursor> cursor;
    const ParquetValues* values = nullptr;
  };

  void append_or_skip(Extent rows, RowBlock& block, RowNotes* notes);
  void append(Extent rows, RowBlock& block, RowNotes* notes);
  void append_column(std::size_t index, Extent rows, RowColumn& column, RowNotes* notes);
  std::string where() const { return rows_.file().where(next_row_ + row_); }

  const ParquetRows& rows_;
  RowReading reading_;
  Index next_row_;  // Of the file. The values in hand begin here.
  Index end_row_;
  std::map<std::size_t, Column> columns_;  // By their place in the file.
  std::vector<WordIds> word_ids_;          // For each column of the format.
  Index row_ = 0;                          // With the next, the cell in hand.
  std::size_t place_ = 0;
};

}  // namespace shoal
