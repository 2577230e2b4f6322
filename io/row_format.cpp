#include "shoal/io/row_format.h"

namespace shoal {
namespace {

Field::Kind kind_of(const ColumnSpec& column) {
  switch (column.type) {
    case ColumnSpec::Type::label:
      return Field::Kind::numbers;
    case ColumnSpec::Type::time:
      return Field::Kind::times;
    default:
      return Field::Kind::bags;
  }
}

}  // namespace

BatchSchema RowFormat::schema() const {
  BatchSchema result{{}, 1};
  for (const ColumnSpec& column : columns) {
    const bool is_label = column.type == ColumnSpec::Type::label;
    result.fields.push_back(
        {column.name, kind_of(column), 1, is_label ? Field::Role::label : Field::Role::feature});
  }
  return result;
}

RowBlock RowFormat::empty_block() const {
  RowBlock block;
  for (const ColumnSpec& column : columns) {
    block.columns.push_back({kind_of(column), !column.weight_separator.empty()});
  }
  return block;
}

}  // namespace shoal
