#include "shoal/io/cell_columns.h"

#include <array>
#include <limits>

#include "shoal/framework/error.h"
#include "shoal/io/ids.h"
#include "shoal/io/loose_cells.h"
#include "shoal/io/row_finishing.h"
#include "shoal/io/short_cell.h"

namespace shoal {
namespace {

using Type = ColumnSpec::Type;

static_assert(ShortCell::kLongest <= CellTable::kMargin);

// Whether the cell is empty or a short integer. Which of them, and its sign, is not left to a branch, since
// no processor could predict it.
bool read_short_number(std::string_view cell, float& number) {
  static constexpr std::array<float, 3> kFactors{std::numeric_limits<float>::quiet_NaN(), 1, -1};
  const char first = *cell.data();  // A cell is followed by a byte of the table.
  const std::size_t signs =
      static_cast<std::size_t>(first == '-') & static_cast<std::size_t>(cell.size() > 1);
  const std::size_t digits = cell.size() - signs;
  if (digits > ShortCell::kLongest) {
    return false;
  }
  const ShortCell letters(cell, digits);
  number = static_cast<float>(letters.value()) * kFactors[signs + static_cast<std::size_t>(digits > 0)];
  return letters.has_only_digits();
}

// The new elements.
template <class T>
T* extend(std::vector<T>& values, Index count) {
  values.resize(values.size() + count);
  return values.data() + values.size() - count;
}

}  // namespace

CellColumns::CellColumns(const std::string& name, const RowFormat& format, const RowLayout& layout,
                         const RowReading& reading, const CellTable& table)
    : name_(name), format_(format), layout_(layout), reading_(reading), table_(table) {}

std::string CellColumns::where() const {
  return fmt::format("{}, line {}", name_, table_.line(row_));
}

void CellColumns::append_numbers(const ColumnSpec& spec, CellReader& reader, float* numbers) {
  const CellTable::Column cells = table_.column(place_);
  const std::size_t width = spec.from.size();
  const bool takes_any = (spec.type == Type::number || spec.type == Type::bucket) && spec.missing.empty();
  const Extent rows = rows_;
  for (Index row = rows.begin; row < rows.end; ++row, numbers += width) {
    const bool is_short = read_short_number(cells[row], *numbers);
    if (!is_short || !takes_any) {
      row_ = row;
      *numbers = is_short ? reader.number(*numbers) : reader.number(cells[row]);
    }
  }
}

void CellColumns::append_ids(const ColumnSpec& spec, CellReader& reader, bool takes_notes,
                             RowColumn& column) {
  const CellTable::Column cells = table_.column(place_);
  const Extent rows = rows_;
  if (!spec.missing.empty()) {
    for (row_ = rows.begin; row_ < rows.end; ++row_) {
      if (const std::optional<Id> id = reader.id(cells[row_])) {
        column.ids.push_back(*id);
      }
      column.offsets.push_back(count_of(column.ids));
    }
    return;
  }
  // The filled cells are listed first, without a branch.
  std::array<Index, CellTable::kMostRows> filled;
  Index count = 0;
  const Index before = count_of(column.ids);
  Index* offset = extend(column.offsets, rows.size());
  for (Index row = rows.begin; row < rows.end; ++row) {
    filled[count] = row;
    count += static_cast<Index>(!cells[row].empty());
    *offset++ = before + count;
  }
  // The notes must see "NA" and "null".
  const std::size_t shortest_word = takes_notes ? kLongestMissingWord + 1 : 1;
  Id* ids = extend(column.ids, count);
  for (Index i = 0; i < count; ++i) {
    if (!read_simple_id(cells[filled[i]], shortest_word, ids[i])) {
      row_ = filled[i];
      ids[i] = reader.id(cells[row_]).value_or(0);
    }
  }
}

void CellColumns::append_column(std::size_t index, RowColumn& column, RowNotes* notes) {
  const ColumnSpec& spec = format_.columns[index];
  CellReader reader(format_, spec, reading_, notes, [this] { return where(); });
  if (spec.is_numeric()) {
    float* numbers = extend(column.numbers, rows_.size() * column.width);
    for (const std::size_t place : layout_.places[index]) {
      place_ = place;
      append_numbers(spec, reader, numbers++);
    }
    return;
  }
  place_ = layout_.places[index].front();
  if (spec.type == Type::id) {
    append_ids(spec, reader, notes != nullptr, column);
    return;
  }
  const CellTable::Column cells = table_.column(place_);
  for (row_ = rows_.begin; row_ < rows_.end; ++row_) {
    if (spec.type == Type::time) {
      column.times.push_back(reader.time(cells[row_]));
    } else if (spec.type == Type::text) {
      append_text(cells[row_], column);
    } else {
      reader.append_list(cells[row_], column);
      column.offsets.push_back(count_of(column.ids));
    }
  }
}

void CellColumns::append(Extent rows, RowBlock& block, RowNotes* notes) {
  rows_ = rows;
  const Index rows_before = block.rows;
  RowNotes new_notes;
  std::size_t c = 0;
  try {
    for (; c < format_.columns.size(); ++c) {
      if (format_.columns[c].is_decoded() && layout_.places[c].size() == format_.columns[c].from.size()) {
        append_column(c, block.columns[c], notes == nullptr ? nullptr : &new_notes);
      }
    }
    block.rows += rows.size();
    row_ = rows.begin;
    apply_constants(format_, block, rows_before);
    check_cross_sizes(format_, block, rows_before);
  } catch (const InputError& error) {
    format_.cut_back(rows_before, block);
    require(c < format_.columns.size(), "{}: {}", where(), error.what());
    refuse("{}, column {} ({}): {}", where(), place_ + 1, format_.columns[c].name, error.what());
  }
  if (notes != nullptr) {
    notes->merge(new_notes);
  }
}

}  // namespace shoal
