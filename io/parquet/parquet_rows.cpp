#include "shoal/io/parquet/parquet_rows.h"

#include <set>

#include "shoal/framework/error.h"
#include "shoal/io/loose_cells.h"
#include "shoal/io/parquet/parquet_file.h"
#include "shoal/io/row_finishing.h"
#include "shoal/io/text.h"

namespace shoal {
namespace {

// Few enough that the values of all columns stay in the processor's cache.
constexpr Index kRunRows = 1024;

std::set<std::size_t> needed_columns(const std::vector<std::vector<ParquetSource>>& sources) {
  std::set<std::size_t> columns;
  for (const std::vector<ParquetSource>& of_one : sources) {
    for (const ParquetSource& source : of_one) {
      columns.insert(source.column);
    }
  }
  return columns;
}

}  // namespace

ParquetRows::ParquetRows(const std::string& path, const RowFormat& format)
    : ParquetRows(std::make_shared<const ParquetFile>(path), format) {}

ParquetRows::ParquetRows(std::shared_ptr<const ColumnarData> data, const RowFormat& format)
    : file_(std::move(data)), format_(format), sources_(find_parquet_sources(*file_, format)) {}

Index ParquetRows::bytes(Index group) const {
  Index total = 0;
  for (const std::size_t column : needed_columns(sources_)) {
    total += file_->bytes(group, column);
  }
  return total;
}

ParquetGroup::ParquetGroup(const ParquetRows& rows, Index group, RowReading reading)
    : rows_(rows),
      reading_(std::move(reading)),
      next_row_(rows.file_->first_row(group)),
      end_row_(next_row_ + rows.file_->rows(group)),
      word_ids_(rows.sources_.size()) {
  // Writers give the columns of an empty group no valid place in the file.
  if (left() > 0) {
    for (const std::size_t column : needed_columns(rows.sources_)) {
      columns_[column].cursor = rows.file_->open(group, column);
    }
  }
}

void ParquetGroup::decode(Index count, RowBlock& block, RowNotes* notes) {
  for (const Index end = next_row_ + std::min(count, left()); next_row_ < end;) {
    const Index run = std::min(kRunRows, end - next_row_);
    for (auto& [place, column] : columns_) {
      column.values = &column.cursor->read(run);
    }
    append_or_skip({0, run}, block, notes);
    next_row_ += run;
  }
}

// Halves the rows until a bad one stands alone.
void ParquetGroup::append_or_skip(Extent rows, RowBlock& block, RowNotes* notes) {
  try {
    append(rows, block, notes);
    return;
  } catch (const InputError& error) {
    if (rows.size() == 1) {
      require(rows_.format_.skips_bad_rows, "{}", error.what());
      if (notes != nullptr) {
        notes->skip_row(error.what());
      }
      return;
    }
  }
  const Index middle = rows.begin + rows.size() / 2;
  append_or_skip({rows.begin, middle}, block, notes);
  append_or_skip({middle, rows.end}, block, notes);
}

// All of the rows, or none.
void ParquetGroup::append(Extent rows, RowBlock& block, RowNotes* notes) {
  const RowFormat& format = rows_.format_;
  const Index rows_before = block.rows;
  RowNotes new_notes;
  std::size_t c = 0;
  try {
    for (; c < format.columns.size(); ++c) {
      if (!rows_.sources_[c].empty()) {
        append_column(c, rows, block.columns[c], notes == nullptr ? nullptr : &new_notes);
      }
    }
    block.rows += rows.size();
    row_ = rows.begin;
    apply_constants(format, block, rows_before);
    check_cross_sizes(format, block, rows_before);
  } catch (const InputError& error) {
    format.cut_back(rows_before, block);
    if (!new_notes.oddities.empty()) {
      // The odd word must be met again, by notes that are kept.
      std::ranges::fill(word_ids_, WordIds());
    }
    require(c < format.columns.size(), "{}: {}", where(), error.what());
    refuse("{}, column {}: {}", where(), excerpt(rows_.file_->columns()[place_].name), error.what());
  }
  if (notes != nullptr) {
    notes->merge(new_notes);
  }
}

void ParquetGroup::append_column(std::size_t index, Extent rows, RowColumn& column, RowNotes* notes) {
  const ColumnSpec& spec = rows_.format_.columns[index];
  const std::vector<ParquetSource>& sources = rows_.sources_[index];
  const Locator locate = [this] {
    return where();
  };
  CellReader reader(rows_.format_, spec, reading_, notes, locate);
  const auto cells_of = [&](const ParquetSource& source) {
    place_ = source.column;
    return ParquetCells(spec, reader, *columns_.at(place_).values, source.entry, rows, row_);
  };
  if (spec.is_numeric()) {
    std::size_t first = column.numbers.size();
    column.numbers.resize(first + rows.size() * column.width);
    for (const ParquetSource& source : sources) {
      cells_of(source).write_numbers(&column.numbers[first++], column.width);
    }
  } else if (spec.type == ColumnSpec::Type::time) {
    cells_of(sources.front()).append_times(column.times, notes == nullptr ? nullptr : &notes->times, locate);
  } else if (spec.type == ColumnSpec::Type::text) {
    cells_of(sources.front()).append_texts(column);
  } else if (spec.weights_from.empty()) {
    cells_of(sources.front()).append_ids(word_ids_[index], column);
  } else {
    const ParquetValues& weights = *columns_.at(sources.back().column).values;
    cells_of(sources.front()).append_weighted_ids(weights, column);
  }
}

}  // namespace shoal
