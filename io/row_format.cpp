#include "shoal/io/row_format.h"

#include <fmt/core.h>

#include <algorithm>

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
      return {
          column.name,          Field::Kind::bags, 1,
          Field::Role::feature, column.group,      column.type != Type::id && column.type != Type::bucket};
  }
}

}  // namespace

std::string ColumnSpec::job_key(std::string_view word) const {
  return word == "from" && !from_key.empty() ? from_key : fmt::format("data.columns.{}.{}", key(), word);
}

void RowFormat::keep_columns(std::vector<bool> needed, bool is_of_events) {
  const auto is_needed = [&](const ColumnSpec& column) {
    return needed[&column - columns.data()];
  };
  for (const ColumnSpec& column : columns) {
    for (const std::size_t factor : column.of) {
      needed[factor] = needed[factor] || is_needed(column);
    }
  }
  std::erase_if(sides, [&](const SideSpec& side) {
    return std::ranges::none_of(
        columns, [&](const ColumnSpec& column) { return column.side == side.name && is_needed(column); });
  });
  std::vector<ColumnSpec> kept;
  std::vector<std::size_t> new_places;
  for (const ColumnSpec& column : columns) {
    new_places.push_back(kept.size());
    if (is_needed(column) || (!is_of_events && std::ranges::count(sides, column.name, &SideSpec::on) > 0)) {
      kept.push_back(column);
    }
  }
  for (ColumnSpec& column : kept) {
    std::ranges::transform(column.of, column.of.begin(),
                           [&](std::size_t place) { return new_places[place]; });
  }
  columns = std::move(kept);
}

BatchSchema RowFormat::schema() const {
  BatchSchema result{{}, 1};
  for (const ColumnSpec& column : columns) {
    result.fields.push_back(field_of(column));
    result.fields.back().is_outcome = column.is_outcome;
  }
  return result;
}

RowBlock RowFormat::empty_block() const {
  const auto has_weights = [this](std::size_t column) {
    return !columns[column].weight_separator.empty() || !columns[column].weights_from.empty();
  };
  RowBlock block;
  for (std::size_t c = 0; c < columns.size(); ++c) {
    const Field field = field_of(columns[c]);
    const bool weighted = has_weights(c) || std::ranges::any_of(columns[c].of, has_weights);
    block.columns.push_back({field.kind, weighted, field.width});
  }
  return block;
}

void RowFormat::cut_back(Index rows, RowBlock& raw) const {
  raw.rows = rows;
  for (std::size_t c = 0; c < columns.size(); ++c) {
    const ColumnSpec& spec = columns[c];
    RowColumn& column = raw.columns[c];
    if (!spec.is_decoded()) {
      continue;
    }
    if (spec.is_numeric()) {
      column.numbers.resize(rows * column.width);
    } else if (spec.type == Type::time) {
      column.times.resize(rows);
    } else {
      column.offsets.resize(rows + 1);
      column.ids.resize(column.offsets.back());
      column.weights.resize(column.weighted ? column.ids.size() : 0);
    }
  }
}

}  // namespace shoal
