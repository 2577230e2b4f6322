#include "shoal/framework/row_block.h"

namespace shoal {

void RowBlock::clear() {
  rows = 0;
  for (RowColumn& column : columns) {
    column.numbers.clear();
    column.times.clear();
    column.offsets.resize(1);
    column.ids.clear();
    column.weights.clear();
  }
}

void RowBlock::append(const RowBlock& from, Index row) {
  for (std::size_t c = 0; c < columns.size(); ++c) {
    const RowColumn& source = from.columns[c];
    RowColumn& column = columns[c];
    if (column.kind == Field::Kind::numbers) {
      const auto first = source.numbers.begin() + row * source.width;
      column.numbers.insert(column.numbers.end(), first, first + source.width);
    } else if (column.kind == Field::Kind::times) {
      column.times.push_back(source.times[row]);
    } else {
      for (Index i = source.offsets[row]; i < source.offsets[row + 1]; ++i) {
        column.ids.push_back(source.ids[i]);
        if (column.weighted) {
          column.weights.push_back(source.weights[i]);
        }
      }
      column.offsets.push_back(count_of(column.ids));
    }
  }
  ++rows;
}

}  // namespace shoal
