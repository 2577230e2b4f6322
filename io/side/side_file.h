// Reads the files of one side table into memory.
#pragma once

#include <unordered_map>

#include "shoal/io/row_format.h"

namespace shoal {

struct SideRows {
  RowBlock block;  // Raw.
  std::unordered_map<Id, Index> row_of_key;
  std::vector<std::string> warnings;
};

// The last column of `format` is the key. A row without a key, or with that of another, is an InputError.
SideRows read_side_rows(const std::vector<std::string>& patterns, const RowFormat& format);

}  // namespace shoal
