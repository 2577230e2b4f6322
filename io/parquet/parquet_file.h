// A Parquet file, through Apache Arrow. Damage is an InputError that names the file.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "shoal/io/parquet/parquet_values.h"

namespace shoal {

// By content. False for a pipe, of which it reads nothing, and for a file that cannot be opened.
bool is_parquet(const std::string& path);

// Reads one column of one row group, a page at a time.
class ParquetCursor {
 public:
  virtual ~ParquetCursor() = default;

  // The next rows, which the group must have. Valid until the next call.
  virtual const ParquetValues& read(Index rows) = 0;
};

// Keeps the file open. Several threads may use it at once, each with cursors of its own.
class ParquetFile {
 public:
  explicit ParquetFile(const std::string& path);
  ParquetFile(ParquetFile&&) noexcept;
  ~ParquetFile();

  // Ready for messages.
  const std::string& name() const { return name_; }

  const std::vector<ParquetColumn>& columns() const { return columns_; }
  std::vector<std::string_view> column_names() const;

  Index groups() const { return count_of(first_rows_) - 1; }
  Index rows() const { return first_rows_.back(); }
  Index rows(Index group) const { return first_rows_[group + 1] - first_rows_[group]; }
  Index first_row(Index group) const { return first_rows_[group]; }

  // As stored, and so compressed.
  Index bytes(Index group, std::size_t column) const;

  // "FILE, row N" for a row from 0.
  std::string where(Index row) const;

  // Refuses lists of lists.
  void require_readable(std::size_t column) const;

  // The group must have rows, and the file must outlive the cursor.
  std::unique_ptr<ParquetCursor> open(Index group, std::size_t column) const;

 private:
  struct Reader;

  std::string name_;
  std::unique_ptr<Reader> reader_;
  std::vector<ParquetColumn> columns_;
  std::vector<Index> first_rows_{0};
};

}  // namespace shoal
