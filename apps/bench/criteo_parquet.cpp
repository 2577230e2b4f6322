#include <arrow/io/file.h>
#include <parquet/column_writer.h>
#include <parquet/file_writer.h>

#include <algorithm>
#include <vector>

#include "shoal/bench/criteo_files.h"

namespace shoal {

void write_criteo_parquet(const std::string& path, Index rows, Index group_rows) {
  using parquet::schema::GroupNode;
  parquet::schema::NodeVector fields;
  for (int column = 0; column < kCriteoColumns; ++column) {
    fields.push_back(
        parquet::schema::Int64("column" + std::to_string(column + 1), parquet::Repetition::OPTIONAL));
  }
  const auto schema =
      std::static_pointer_cast<GroupNode>(GroupNode::Make("schema", parquet::Repetition::REQUIRED, fields));
  PARQUET_ASSIGN_OR_THROW(const auto sink, arrow::io::FileOutputStream::Open(path));
  const auto writer = parquet::ParquetFileWriter::Open(
      sink, schema, parquet::WriterProperties::Builder().compression(parquet::Compression::SNAPPY)->build());

  std::vector<std::int16_t> is_filled;
  std::vector<std::int64_t> values;
  for (Index first = 0; first < rows; first += group_rows) {
    parquet::RowGroupWriter* group = writer->AppendRowGroup();
    for (int column = 0; column < kCriteoColumns; ++column) {
      is_filled.clear();
      values.clear();
      for (Index row = first; row < std::min(first + group_rows, rows); ++row) {
        const std::optional<std::int64_t> cell = criteo_cell(row, column);
        is_filled.push_back(cell ? 1 : 0);
        if (cell) {
          values.push_back(*cell);
        }
      }
      static_cast<parquet::Int64Writer*>(group->NextColumn())
          ->WriteBatch(count_of(is_filled), is_filled.data(), nullptr, values.data());
    }
  }
  writer->Close();
  PARQUET_THROW_NOT_OK(sink->Close());
}

}  // namespace shoal
