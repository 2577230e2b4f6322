#include "shoal/io/row_format.h"

namespace shoal {
namespace {

using Type = ColumnSpec::Type;

Field field_of(const ColumnSpec& column) {
  switch (column.type) {
    case Type::label:
      return {column.name, Field::Kind::numbers, 1, Field::Role::label};
    case Type::weight:
      return {column.name, Field::Kind::numbers, 1, Field::Role::weight};
    case Type::number:
      return {column.name, Field::Kind::numbers, count_of(column.from)};
    case Type::time:
      return {column.name, Field::Kind::times};
    default:
      return {column.name, Field::Kind::bags, 1, Field::Role::feature, column.group};
  }
}

}  // namespace

BatchSchema RowFormat::schema() const {
  BatchSchema result{{}, 1};
  for (const ColumnSpec& column : columns) {
    result.fields.push_back(field_of(column));
  }
  return result;
}

RowBlock RowFormat::empty_block() const {
  const auto has_weights = [this](std::size_t column) {
    return !columns[column].weight_separator.empty();
  };
  RowBlock block;
  for (std::size_t c = 0; c < columns.size(); ++c) {
    const Field field = field_of(columns[c]);
    const bool weighted = has_weights(c) || std::ranges::any_of(columns[c].of, has_weights);
    block.columns.push_back({field.kind, weighted, field.width});
  }
  return block;
}

}  // namespace shoal
