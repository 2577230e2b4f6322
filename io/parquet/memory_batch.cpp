#include "shoal/io/parquet/memory_batch.h"

#include <algorithm>
#include <numeric>

#include "shoal/framework/error.h"
#include "shoal/io/parquet/parquet_rows.h"
#include "shoal/io/text.h"

namespace shoal {
namespace {

using Type = ParquetColumn::Type;

bool has_words(Type type) {
  return type == Type::text || type == Type::decimal;
}

bool rises_within(std::span<const Index> offsets, Index end) {
  return !offsets.empty() && offsets.front() >= 0 && offsets.back() <= end && std::ranges::is_sorted(offsets);
}

Index value_count(const MemoryColumn& column) {
  if (has_words(column.described.type)) {
    return count_of(column.word_offsets) - 1;
  }
  return column.described.type == Type::real ? std::max(count_of(column.floats), count_of(column.doubles))
                                             : count_of(column.integers);
}

bool is_sound(const MemoryColumn& column, Index rows) {
  if (has_words(column.described.type) && !rises_within(column.word_offsets, count_of(column.letters))) {
    return false;
  }
  return column.offsets.empty()
             ? value_count(column) == rows
             : count_of(column.offsets) == rows + 1 && rises_within(column.offsets, value_count(column));
}

class MemoryCursor final : public ParquetCursor {
 public:
  explicit MemoryCursor(const MemoryColumn& column) : column_(column), gaps_(column.gaps) {
    values_.type = column.described.type;
    values_.single_precision = column.doubles.empty();
  }

  const ParquetValues& read(Index rows) override {
    values_.clear();
    values_.offsets.resize(rows + 1);
    const Index first = column_.offsets.empty() ? row_ : column_.offsets[row_];
    if (column_.offsets.empty()) {
      std::iota(values_.offsets.begin(), values_.offsets.end(), 0);
    } else {
      std::ranges::transform(column_.offsets.subspan(row_, rows + 1), values_.offsets.begin(),
                             [first](Index offset) { return offset - first; });
    }
    for (; gaps_.size() >= 2 && gaps_[0] < row_ + rows; gaps_ = gaps_.subspan(2)) {
      values_.gaps.push_back({gaps_[0] - row_, gaps_[1]});
    }
    take_values(first, values_.offsets.back());
    row_ += rows;
    return values_;
  }

 private:
  void take_values(Index first, Index count) {
    const auto assign = [&](auto& to, const auto& from) {
      to.assign(from.begin() + first, from.begin() + first + count);
    };
    if (has_words(values_.type)) {
      take_words(column_.word_offsets.subspan(first, count + 1));
    } else if (values_.type == Type::real) {
      column_.doubles.empty() ? assign(values_.reals, column_.floats)
                              : assign(values_.reals, column_.doubles);
    } else if (values_.type == Type::date || values_.type == Type::timestamp) {
      for (const std::int64_t ticks : column_.integers.subspan(first, count)) {
        values_.times.push_back(from_ticks(ticks, column_.ticks_a_second));
      }
    } else {
      assign(values_.integers, column_.integers);
    }
  }

  void take_words(std::span<const Index> offsets) {
    values_.word_numbers.resize(offsets.size() - 1);
    std::iota(values_.word_numbers.begin(), values_.word_numbers.end(), 0);
    for (const Index end : offsets.subspan(1)) {
      values_.word_offsets.push_back(ParquetValues::kMargin + end - offsets.front());
    }
    values_.letters += column_.letters.substr(offsets.front(), offsets.back() - offsets.front());
  }

  const MemoryColumn& column_;
  std::span<const Index> gaps_;  // Those that are yet to come.
  Index row_ = 0;
  ParquetValues values_;
};

}  // namespace

MemoryBatch::MemoryBatch(Index rows, std::vector<MemoryColumn> columns)
    : ColumnarData("the batch"), contents_(std::move(columns)) {
  for (const MemoryColumn& column : contents_) {
    require(!column.is_readable || is_sound(column, rows), "{}, column {}: its offsets do not fit its values",
            name(), excerpt(column.described.name));
    add_column(column.described);
  }
  add_group(rows);
}

void MemoryBatch::require_readable(std::size_t column) const {
  const ParquetColumn& described = columns()[column];
  require(contents_[column].is_readable,
          "{}, column {}: its type is {}; expected numbers, text, times, or a list of those", name(),
          excerpt(described.name), described.stored_as);
}

std::unique_ptr<ParquetCursor> MemoryBatch::open(Index /*group*/, std::size_t column) const {
  require_readable(column);
  return std::make_unique<MemoryCursor>(contents_[column]);
}

DecodedBatch decode_batch(std::shared_ptr<const ColumnarData> batch, const RowFormat& format,
                          const Precedents& precedents) {
  DecodedBatch decoded{format.empty_block()};
  const Index count = batch->rows();
  if (count == 0) {
    return decoded;
  }
  for (RowColumn& column : decoded.rows.columns) {
    const bool has_bags = column.kind == Field::Kind::bags;
    column.offsets.reserve(has_bags ? count + 1 : 0);
    column.ids.reserve(has_bags ? count : 0);
    column.numbers.reserve(column.kind == Field::Kind::numbers ? count * column.width : 0);
  }
  const ParquetRows rows(std::move(batch), format);
  ParquetGroup(rows, 0, {}).decode(count, decoded.rows, &decoded.notes);
  decoded.notes.follow(precedents);
  if (const RowReading reading = decoded.notes.settle(decoded.rows.rows); reading != RowReading()) {
    decoded.rows.clear();
    ParquetGroup(rows, 0, reading).decode(count, decoded.rows);
  }
  return decoded;
}

}  // namespace shoal
