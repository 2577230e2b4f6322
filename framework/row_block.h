// Examples of one token each, on the host, column by column.
#pragma once

#include <vector>

#include "shoal/framework/batch.h"

namespace shoal {

// One field of a schema. Only the members of its kind hold anything.
struct RowColumn {
  Field::Kind kind = Field::Kind::bags;
  bool weighted = false;
  Index width = 1;
  std::vector<float> numbers;  // [rows, width]
  std::vector<std::int64_t> times;
  std::vector<Index> offsets{0};  // Row r has ids and weights [offsets[r], offsets[r + 1]).
  std::vector<Id> ids;
  std::vector<float> weights;
};

struct RowBlock {
  Index rows = 0;
  std::vector<RowColumn> columns;

  // Keeps the columns and their memory.
  void clear();
  // `from` has the same columns.
  void append(const RowBlock& from, Index row);
};

}  // namespace shoal
