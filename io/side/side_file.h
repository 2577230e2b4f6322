// Reads the files of one side table into memory.
#pragma once

#include <map>
#include <unordered_map>

#include "shoal/io/row_format.h"

namespace shoal {

struct SideRows {
  RowBlock block;  // Raw.
  std::unordered_map<Id, Index> row_of_key;
  std::vector<std::string> warnings;
};

// A side table as an exported model keeps it: raw columns by their names, with a row for each key.
struct StoredSide {
  std::vector<Id> keys;
  std::map<std::string, RowColumn> columns;
};

// The last column of `format` is the key. A row without a key, or with that of another, is an InputError.
SideRows read_side_rows(const std::vector<std::string>& patterns, const RowFormat& format);

}  // namespace shoal
