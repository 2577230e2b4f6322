#include "shoal/io/parquet/columnar_data.h"

#include "shoal/framework/error.h"
#include "shoal/io/text.h"

namespace shoal {

std::vector<std::string_view> ColumnarData::column_names() const {
  std::vector<std::string_view> names;
  names.reserve(columns_.size());
  for (const ParquetColumn& column : columns_) {
    names.emplace_back(column.name);
  }
  return names;
}

std::string ColumnarData::where(Index row) const {
  return fmt::format("{}, row {}", name_, row + 1);
}

void ColumnarData::require_readable(std::size_t column) const {
  const ParquetColumn& described = columns_[column];
  require(described.list_depth <= 1,
          "{}, column {}: its type is {}, and lists of lists cannot be read; flatten it", name_,
          excerpt(described.name), described.stored_as);
}

}  // namespace shoal
