// Columns with Parquet's types, in groups of rows: a file, or a batch in memory.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "shoal/io/parquet/parquet_values.h"

namespace shoal {

// Reads one column of one row group.
class ParquetCursor {
 public:
  virtual ~ParquetCursor() = default;

  // The next rows, which the group must have. Valid until the next call.
  virtual const ParquetValues& read(Index rows) = 0;
};

// Several threads may use one at once, each with cursors of its own.
class ColumnarData {
 public:
  explicit ColumnarData(std::string name) : name_(std::move(name)) {}
  ColumnarData(const ColumnarData&) = delete;
  ColumnarData& operator=(const ColumnarData&) = delete;
  virtual ~ColumnarData() = default;

  // Ready for messages.
  const std::string& name() const { return name_; }

  const std::vector<ParquetColumn>& columns() const { return columns_; }
  std::vector<std::string_view> column_names() const;

  Index groups() const { return count_of(first_rows_) - 1; }
  Index rows() const { return first_rows_.back(); }
  Index rows(Index group) const { return first_rows_[group + 1] - first_rows_[group]; }
  Index first_row(Index group) const { return first_rows_[group]; }

  // What reading it takes from a disk.
  virtual Index bytes(Index group, std::size_t column) const = 0;

  // "NAME, row N" for a row from 0.
  std::string where(Index row) const;

  // Refuses lists of lists.
  virtual void require_readable(std::size_t column) const;

  // The group must have rows, and this must outlive the cursor.
  virtual std::unique_ptr<ParquetCursor> open(Index group, std::size_t column) const = 0;

 protected:
  void add_column(ParquetColumn column) { columns_.push_back(std::move(column)); }
  void add_group(Index count) { first_rows_.push_back(rows() + count); }

 private:
  std::string name_;
  std::vector<ParquetColumn> columns_;
  std::vector<Index> first_rows_{0};
};

}  // namespace shoal
