#include "shoal/io/side/side_table.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "shoal/framework/error.h"
#include "shoal/framework/random.h"

namespace shoal {
namespace {

using Type = ColumnSpec::Type;

std::vector<std::size_t> places_of(const RowFormat& format, const SideSpec& side) {
  std::vector<std::size_t> places;
  for (std::size_t place = 0; place < format.columns.size(); ++place) {
    if (format.columns[place].side == side.name) {
      places.push_back(place);
    }
  }
  return places;
}

// The side's columns and then its key, as a decoder of its files takes them.
RowFormat format_of_files(const RowFormat& format, const SideSpec& side,
                          std::span<const std::size_t> places) {
  RowFormat own{{}, side.delimiter, side.header, side.multiline};
  own.decimal_mark = format.decimal_mark;
  own.table = "data.side." + side.name;
  for (const std::size_t place : places) {
    ColumnSpec& spec = own.columns.emplace_back(format.columns[place]);
    spec.side.clear();
    // RowBlock::append copies a bucket's value only as a number.
    spec.type = spec.type == Type::bucket ? Type::number : spec.type;
  }
  own.columns.push_back({.name = "key", .from = {side.key}, .from_key = own.table + ".key"});
  return own;
}

SideRows rows_of(const SideSpec& side, const RowFormat& own) {
  if (!side.stored) {
    return read_side_rows(side.files, own);
  }
  const std::vector<Id>& keys = side.stored->keys;
  SideRows rows{{count_of(keys)}};
  for (std::size_t c = 0; c + 1 < own.columns.size(); ++c) {
    rows.block.columns.push_back(side.stored->columns.at(own.columns[c].name));
  }
  RowColumn& key_column = rows.block.columns.emplace_back(RowColumn{.ids = keys});
  for (Index row = 0; row < count_of(keys); ++row) {
    key_column.offsets.push_back(row + 1);
    rows.row_of_key.emplace(keys[row], row);
  }
  return rows;
}

std::uint32_t bits_of(float number) {
  return std::isnan(number) ? ~0U : std::bit_cast<std::uint32_t>(number + 0.0F);
}

std::uint64_t fingerprint_of(const RowBlock& block) {
  std::uint64_t sum = 0;
  for (Index row = 0; row < block.rows; ++row) {
    RandomKey hash(0);
    for (const RowColumn& column : block.columns) {
      if (column.kind == Field::Kind::numbers) {
        for (Index i = row * column.width; i < (row + 1) * column.width; ++i) {
          hash = hash.with(bits_of(column.numbers[i]));
        }
        continue;
      }
      hash = hash.with(column.offsets[row + 1] - column.offsets[row]);
      for (Index i = column.offsets[row]; i < column.offsets[row + 1]; ++i) {
        hash = hash.with(column.ids[i]).with(column.weighted ? bits_of(column.weights[i]) : 0);
      }
    }
    sum += hash.bits64(0);
  }
  return sum;
}

void append_missing_row(RowBlock& block) {
  for (RowColumn& column : block.columns) {
    if (column.kind == Field::Kind::numbers) {
      column.numbers.insert(column.numbers.end(), column.width, std::numeric_limits<float>::quiet_NaN());
    } else {
      column.offsets.push_back(count_of(column.ids));
    }
  }
  ++block.rows;
}

// All but the kind, so that a bucket stays one.
void swap_values(RowColumn& a, RowColumn& b) {
  a.numbers.swap(b.numbers);
  a.offsets.swap(b.offsets);
  a.ids.swap(b.ids);
  a.weights.swap(b.weights);
}

}  // namespace

SideTable::SideTable(const RowFormat& format, const SideSpec& side)
    : spec_(side),
      places_(places_of(format, side)),
      key_place_(std::ranges::find(format.columns, side.on, &ColumnSpec::name) - format.columns.begin()) {
  const RowFormat own = format_of_files(format, side, places_);
  rows_ = rows_of(side, own);
  statistics_ = NumberStatistics(own);
  statistics_.add(own, rows_.block);
  fingerprint_ = fingerprint_of(rows_.block);
  rows_.block.columns.pop_back();
  append_missing_row(rows_.block);
}

StoredSide SideTable::store(const RowFormat& format, const SideSpec& side) {
  const RowFormat own = format_of_files(format, side, places_of(format, side));
  RowBlock block = rows_of(side, own).block;
  StoredSide stored{std::move(block.columns.back().ids)};
  for (std::size_t c = 0; c + 1 < own.columns.size(); ++c) {
    stored.columns[own.columns[c].name] = std::move(block.columns[c]);
  }
  return stored;
}

Index SideTable::row_of(Id key) const {
  const auto found = rows_.row_of_key.find(key);
  return found == rows_.row_of_key.end() ? rows_.block.rows - 1 : found->second;
}

template <class RowOf>
void SideTable::gather(Index count, const RowOf& row_of, RowBlock& raw) const {
  // It borrows the memory of the block's columns.
  RowBlock joined;
  for (std::size_t c = 0; c < places_.size(); ++c) {
    const RowColumn& own = rows_.block.columns[c];
    swap_values(joined.columns.emplace_back(RowColumn{own.kind, own.weighted, own.width}),
                raw.columns[places_[c]]);
  }
  joined.clear();
  for (Index row = 0; row < count; ++row) {
    joined.append(rows_.block, row_of(row));
  }
  for (std::size_t c = 0; c < places_.size(); ++c) {
    swap_values(joined.columns[c], raw.columns[places_[c]]);
  }
}

void SideTable::join(std::span<const Id> keys, RowBlock& raw) const {
  gather(count_of(keys), [&](Index row) { return row_of(keys[row]); }, raw);
}

void SideTable::join(RowBlock& raw) const {
  const RowColumn& keys = raw.columns[key_place_];
  const auto row_or_missing = [&](Index row) {
    const Index first = keys.offsets[row];
    return first == keys.offsets[row + 1] ? rows_.block.rows - 1 : row_of(keys.ids[first]);
  };
  gather(raw.rows, row_or_missing, raw);
}

Index SideTable::count_absent(const RowBlock& raw, Extent rows) const {
  const RowColumn& keys = raw.columns[key_place_];
  return std::count_if(keys.ids.begin() + keys.offsets[rows.begin], keys.ids.begin() + keys.offsets[rows.end],
                       [this](Id key) { return !has(key); });
}

std::string SideTable::absence_warning(Index absent, std::string_view counted) const {
  return fmt::format("data.side.{} has no row for {} of the {}, which get empty bags and default numbers",
                     spec_.name, absent, counted);
}

std::vector<SideTable> read_side_tables(const RowFormat& format) {
  std::vector<SideTable> tables;
  tables.reserve(format.sides.size());
  for (const SideSpec& side : format.sides) {
    tables.emplace_back(format, side);
  }
  return tables;
}

NumberStatistics statistics_of(std::span<const SideTable> sides) {
  NumberStatistics all;
  for (const SideTable& side : sides) {
    all.merge(side.statistics());
  }
  return all;
}

std::uint64_t fingerprint_with(std::uint64_t of_data, std::span<const SideTable> sides) {
  for (const SideTable& side : sides) {
    of_data = RandomKey(of_data).bits64(side.fingerprint());
  }
  return of_data;
}

}  // namespace shoal
