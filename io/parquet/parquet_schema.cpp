#include "shoal/io/parquet/parquet_schema.h"

#include <fmt/format.h>
#include <parquet/schema.h>

namespace shoal {
namespace {

using Type = ParquetColumn::Type;
using Node = parquet::schema::Node;

// The groups that only spell out a list or a map add nothing to a name.
bool is_wrapping(const Node& node) {
  const auto* parent = static_cast<const parquet::schema::GroupNode*>(node.parent());
  if (parent->parent() == nullptr) {
    return false;
  }
  if (parent->logical_type()->is_list() || (parent->logical_type()->is_map() && node.is_repeated())) {
    return true;
  }
  // Under these names, old writers mean a struct of one field.
  const bool parent_is_entry = parent->name() == "array" || parent->name().ends_with("_tuple");
  return parent->parent()->logical_type()->is_list() && parent->field_count() == 1 && !parent_is_entry;
}

std::string name_of(const parquet::ColumnDescriptor& column) {
  std::string name;
  for (const Node* node = column.schema_node().get(); node->parent() != nullptr; node = node->parent()) {
    if (!is_wrapping(*node)) {
      name = name.empty() ? node->name() : node->name() + "." + name;
    }
  }
  return name;
}

std::pair<Type, std::string> type_of(const parquet::ColumnDescriptor& column) {
  const parquet::LogicalType& logical = *column.logical_type();
  if (logical.is_decimal()) {
    return {Type::decimal, "decimal"};
  }
  if (logical.is_date()) {
    return {Type::date, "date"};
  }
  if (logical.is_timestamp() || column.physical_type() == parquet::Type::INT96) {
    return {Type::timestamp, "timestamp"};
  }
  if (logical.is_float16()) {
    return {Type::real, "float16"};
  }
  if (logical.is_int()) {
    const auto& integer = static_cast<const parquet::IntLogicalType&>(logical);
    return {integer.bit_width() == 64 && !integer.is_signed() ? Type::uint64 : Type::integer,
            fmt::format("{}int{}", integer.is_signed() ? "" : "u", integer.bit_width())};
  }
  switch (column.physical_type()) {
    case parquet::Type::BOOLEAN:
      return {Type::boolean, "boolean"};
    case parquet::Type::INT32:
      return {Type::integer, "int32"};
    case parquet::Type::INT64:
      return {Type::integer, "int64"};
    case parquet::Type::FLOAT:
      return {Type::real, "float"};
    case parquet::Type::DOUBLE:
      return {Type::real, "double"};
    default:
      return {Type::text, logical.is_UUID() ? "uuid" : logical.is_none() ? "binary" : "string"};
  }
}

}  // namespace

ParquetColumn describe(const parquet::ColumnDescriptor& column) {
  auto [type, stored_as] = type_of(column);
  for (int depth = 0; depth < column.max_repetition_level(); ++depth) {
    stored_as = fmt::format("list<{}>", stored_as);
  }
  return {name_of(column), type, column.max_repetition_level(), stored_as};
}

int entry_level(const parquet::ColumnDescriptor& column) {
  int level = column.max_definition_level();
  const Node* node = column.schema_node().get();
  for (; node != nullptr && !node->is_repeated(); node = node->parent()) {
    level -= node->is_optional() ? 1 : 0;
  }
  return level;
}

}  // namespace shoal
