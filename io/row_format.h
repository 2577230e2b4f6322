// How files of one example a row are read.
#pragma once

#include <string>
#include <vector>

#include "shoal/framework/row_block.h"

namespace shoal {

struct ColumnSpec {
  enum class Type : std::uint8_t { label, id, id_list, time };

  std::string name;  // By which layers read it.
  Type type = Type::id;
  std::string from;              // A header name, or a column number from 1 in decimal.
  std::string separator;         // Between the entries of a list.
  std::string weight_separator;  // Between an entry's id and its weight. Empty: it has none.
};

struct RowFormat {
  std::vector<ColumnSpec> columns;  // At most one is a time.
  std::string delimiter;            // Empty: found from the file.
  bool header = true;

  // Both have a field for each column, in the same order.
  BatchSchema schema() const;
  RowBlock empty_block() const;
};

}  // namespace shoal
