#include "shoal/io/loose_cells.h"

#include <algorithm>
#include <cmath>
#include <span>

#include "shoal/framework/error.h"
#include "shoal/io/text.h"

namespace shoal {
namespace {

using Type = ColumnSpec::Type;

template <class T>
std::span<const T> bag_of(const std::vector<T>& entries, const RowColumn& column, Index row) {
  return std::span(entries).subspan(column.offsets[row], column.offsets[row + 1] - column.offsets[row]);
}

// Whether a row is missing, was not decoded, or holds what the only row of `constant` does.
bool agrees(const ColumnSpec& spec, const RowColumn& column, Index row, const RowColumn& constant) {
  if (spec.is_numeric()) {
    const Index end = std::min((row + 1) * column.width, count_of(column.numbers));
    for (Index i = row * column.width; i < end; ++i) {
      if (!std::isnan(column.numbers[i]) && column.numbers[i] != constant.numbers.front()) {
        return false;
      }
    }
    return true;
  }
  if (spec.type == Type::time) {
    return row >= count_of(column.times) || column.times[row] == constant.times.front();
  }
  if (row + 1 >= count_of(column.offsets) || bag_of(column.ids, column, row).empty()) {
    return true;
  }
  return std::ranges::equal(bag_of(column.ids, column, row), constant.ids) &&
         (!column.weighted || std::ranges::equal(bag_of(column.weights, column, row), constant.weights));
}

// Replaces the rows of the column from `rows.begin` on.
void repeat(const ColumnSpec& spec, const RowColumn& constant, Extent rows, RowColumn& column) {
  if (spec.is_numeric()) {
    column.numbers.resize(rows.begin * column.width);
    column.numbers.resize(rows.end * column.width, constant.numbers.front());
    return;
  }
  if (spec.type == Type::time) {
    column.times.resize(rows.end, constant.times.front());
    return;
  }
  column.offsets.resize(rows.begin + 1);
  column.ids.resize(column.offsets.back());
  column.weights.resize(column.weighted ? column.ids.size() : 0);
  for (Index row = rows.begin; row < rows.end; ++row) {
    column.ids.insert(column.ids.end(), constant.ids.begin(), constant.ids.end());
    column.weights.insert(column.weights.end(), constant.weights.begin(), constant.weights.end());
    column.offsets.push_back(count_of(column.ids));
  }
}

}  // namespace

void append_cell(const ColumnSpec& spec, CellReader& reader, std::string_view cell, RowColumn& column) {
  if (spec.is_numeric()) {
    column.numbers.push_back(reader.number(cell));
    return;
  }
  if (spec.type == Type::time) {
    column.times.push_back(reader.time(cell));
    return;
  }
  if (spec.type == Type::id_list && !spec.separator.empty()) {
    reader.append_list(cell, column);
  } else if (spec.type == Type::id_list) {
    // The job read a Parquet list, and so names no separator.
    ListEntries entries(cell, "|");
    while (const std::optional<std::string_view> entry = entries.next()) {
      if (const std::optional<Id> id = reader.id(*entry)) {
        column.ids.push_back(*id);
      }
    }
    require(!column.weighted || cell.empty(), "a list with weights_from can only be read from Parquet");
  } else if (const std::optional<Id> id = reader.id(cell)) {
    column.ids.push_back(*id);
  }
  column.offsets.push_back(count_of(column.ids));
}

void apply_constants(const RowFormat& format, RowBlock& raw, Index first_row) {
  for (std::size_t c = 0; c < format.columns.size(); ++c) {
    const ColumnSpec& spec = format.columns[c];
    if (!spec.constant) {
      continue;
    }
    RowColumn& column = raw.columns[c];
    RowColumn constant{column.kind, column.weighted};
    CellReader reader(format, spec, {}, nullptr, {});
    append_cell(spec, reader, *spec.constant, constant);
    for (Index row = first_row; row < raw.rows; ++row) {
      if (!agrees(spec, column, row, constant)) {
        refuse_other_than_constant(spec);
      }
    }
    repeat(spec, constant, {first_row, raw.rows}, column);
  }
}

void refuse_other_than_constant(const ColumnSpec& spec) {
  refuse(
      "the export fixed '{}' to {}, but the data have another value; leave the column out, or export again",
      spec.name, excerpt(spec.constant.value_or("")));
}

void append_text(std::string_view text, RowColumn& column) {
  column.ids.insert(column.ids.end(), text.begin(), text.end());
  column.offsets.push_back(count_of(column.ids));
}

std::string text_at(const RowColumn& column, Index row) {
  const std::span<const Id> letters = bag_of(column.ids, column, row);
  std::string text(letters.size(), ' ');
  std::ranges::transform(letters, text.begin(), [](Id letter) { return static_cast<char>(letter); });
  return text;
}

}  // namespace shoal
