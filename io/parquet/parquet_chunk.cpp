#include "shoal/io/parquet/parquet_chunk.h"

#include <parquet/column_reader.h>

#include <algorithm>
#include <array>

#include "shoal/io/parquet/parquet_converter.h"
#include "shoal/io/parquet/parquet_damage.h"
#include "shoal/io/parquet/parquet_schema.h"
#include "shoal/io/text.h"

namespace shoal {
namespace {

// Cuts a column's levels into rows. Its subclasses fetch the levels and the values.
class LevelCursor : public ParquetCursor {
 public:
  LevelCursor(const ParquetFile& file, Index group, std::size_t column,
              const parquet::ColumnDescriptor& stored)
      : file_(file),
        column_(file.columns()[column]),
        row_(file.first_row(group)),
        end_row_(row_ + file.rows(group)),
        value_level_(stored.max_definition_level()),
        entry_level_(entry_level(stored)) {
    values_.type = column_.type;
    values_.single_precision = stored.physical_type() != parquet::Type::DOUBLE;
  }

  const ParquetValues& read(Index rows) final {
    const auto where = [&] {
      return fmt::format("{}, rows {} to {}, column {}", file_.name(), row_ + 1, row_ + rows,
                         excerpt(column_.name));
    };
    guarded(where, [&] {
      values_.clear();
      values_.offsets.resize(rows + 1);
      const Index found = column_.list_depth == 0 ? read_flat(rows) : read_lists(rows);
      if (found < rows || (row_ + rows == end_row_ && has_levels())) {
        throw parquet::ParquetException("the column and its row group differ in length");
      }
    });
    row_ += rows;
    return values_;
  }

 protected:
  static constexpr Index kBatch = 2048;

  // Fetches up to kBatch levels with their values, and returns the number of each. No levels at the end.
  virtual std::pair<Index, Index> fetch(std::int16_t* definitions, std::int16_t* repetitions) = 0;

  // Appends some of the fetched values to `values_`.
  virtual void keep(Index first, Index count) = 0;

  ParquetValues values_;

 private:
  bool has_levels() {
    if (level_ == levels_) {
      std::tie(levels_, fetched_) = fetch(definitions_.data(), repetitions_.data());
      level_ = 0;
      kept_ = 0;
    }
    return level_ < levels_;
  }

  void keep_next(Index count) {
    if (kept_ + count > fetched_) {
      throw parquet::ParquetException("a page lacks values");
    }
    keep(kept_, count);
    kept_ += count;
  }

  Index read_flat(Index rows) {
    Index row = 0;
    while (row < rows && has_levels()) {
      const Index count = std::min(rows - row, levels_ - level_);
      const std::int16_t* definitions = definitions_.data() + level_;
      Index* offsets = values_.offsets.data() + row;
      Index total = offsets[0];
      for (Index i = 0; i < count; ++i) {
        total += definitions[i] == value_level_ ? 1 : 0;
        offsets[i + 1] = total;
      }
      keep_next(total - offsets[0]);
      level_ += count;
      row += count;
    }
    return row;
  }

  // A list ends only where the next begins, which may be on another page.
  Index read_lists(Index rows) {
    Index* offsets = values_.offsets.data();
    Index begun = 0;
    Index total = 0;
    Index place = 0;
    bool is_full = false;
    while (!is_full && has_levels()) {
      if (begun == 0 && repetitions_[level_] != 0) {
        throw parquet::ParquetException("a list has no beginning");
      }
      const Index before = total;
      Index level = level_;
      for (const Index end = levels_; level < end; ++level) {
        const bool begins_row = repetitions_[level] == 0;
        if (begins_row && begun == rows) {
          is_full = true;
          break;
        }
        begun += begins_row ? 1 : 0;
        place = begins_row ? 0 : place + 1;
        const int definition = definitions_[level];
        total += definition == value_level_ ? 1 : 0;
        offsets[begun] = total;
        if (static_cast<unsigned>(definition - entry_level_) <
            static_cast<unsigned>(value_level_ - entry_level_)) {
          values_.gaps.push_back({begun - 1, place});
        }
      }
      level_ = level;
      keep_next(total - before);
    }
    return begun;
  }

  const ParquetFile& file_;
  const ParquetColumn& column_;
  Index row_;
  const Index end_row_;
  const int value_level_;
  const int entry_level_;
  // A column without nulls stores no definitions, and these stay at its value level, 0.
  std::array<std::int16_t, kBatch> definitions_{};
  std::array<std::int16_t, kBatch> repetitions_{};
  Index levels_ = 0;
  Index level_ = 0;
  Index fetched_ = 0;
  Index kept_ = 0;
};

template <class Physical>
class ValueCursor final : public LevelCursor {
 public:
  explicit ValueCursor(const ParquetChunk& chunk)
      : LevelCursor(chunk.file, chunk.group, chunk.column, *chunk.reader->descr()),
        reader_(std::static_pointer_cast<parquet::TypedColumnReader<Physical>>(chunk.reader)),
        converter_(*reader_->descr(), values_) {}

 private:
  using Stored = typename Physical::c_type;

  std::pair<Index, Index> fetch(std::int16_t* definitions, std::int16_t* repetitions) override {
    std::int64_t count = 0;
    const Index levels = reader_->ReadBatch(kBatch, definitions, repetitions, stored_.data(), &count);
    return {levels, count};
  }

  void keep(Index first, Index count) override {
    converter_.add(std::span<const Stored>(stored_.data() + first, count));
  }

  std::shared_ptr<parquet::TypedColumnReader<Physical>> reader_;
  ParquetConverter converter_;
  std::array<Stored, kBatch> stored_{};
};

// For text whose pages all refer to the dictionary.
class DictionaryCursor final : public LevelCursor {
 public:
  explicit DictionaryCursor(const ParquetChunk& chunk)
      : LevelCursor(chunk.file, chunk.group, chunk.column, *chunk.reader->descr()),
        reader_(std::static_pointer_cast<parquet::ByteArrayReader>(chunk.reader)) {
    values_.words_are_dictionary = true;
  }

 private:
  std::pair<Index, Index> fetch(std::int16_t* definitions, std::int16_t* repetitions) override {
    std::int64_t count = 0;
    const parquet::ByteArray* words = nullptr;
    std::int32_t word_count = 0;
    const Index levels = reader_->ReadBatchWithDictionary(kBatch, definitions, repetitions, numbers_.data(),
                                                          &count, &words, &word_count);
    if (values_.word_count() == 0 && word_count > 0) {
      ParquetConverter(*reader_->descr(), values_).add(std::span(words, word_count));
      values_.word_numbers.clear();
    }
    std::uint32_t highest = 0;
    for (Index i = 0; i < count; ++i) {
      highest = std::max(highest, static_cast<std::uint32_t>(numbers_[i]));
    }
    if (count > 0 && highest >= values_.word_count()) {
      throw parquet::ParquetException("a value is not in the dictionary");
    }
    return {levels, count};
  }

  void keep(Index first, Index count) override {
    values_.word_numbers.insert(values_.word_numbers.end(), numbers_.data() + first,
                                numbers_.data() + first + count);
  }

  std::shared_ptr<parquet::ByteArrayReader> reader_;
  std::array<std::int32_t, kBatch> numbers_{};
};

}  // namespace

std::unique_ptr<ParquetCursor> make_cursor(const ParquetChunk& chunk) {
  if (chunk.reader->GetExposedEncoding() == parquet::ExposedEncoding::DICTIONARY) {
    return std::make_unique<DictionaryCursor>(chunk);
  }
  switch (chunk.reader->type()) {
    case parquet::Type::BOOLEAN:
      return std::make_unique<ValueCursor<parquet::BooleanType>>(chunk);
    case parquet::Type::INT32:
      return std::make_unique<ValueCursor<parquet::Int32Type>>(chunk);
    case parquet::Type::INT64:
      return std::make_unique<ValueCursor<parquet::Int64Type>>(chunk);
    case parquet::Type::INT96:
      return std::make_unique<ValueCursor<parquet::Int96Type>>(chunk);
    case parquet::Type::FLOAT:
      return std::make_unique<ValueCursor<parquet::FloatType>>(chunk);
    case parquet::Type::DOUBLE:
      return std::make_unique<ValueCursor<parquet::DoubleType>>(chunk);
    case parquet::Type::BYTE_ARRAY:
      return std::make_unique<ValueCursor<parquet::ByteArrayType>>(chunk);
    default:
      return std::make_unique<ValueCursor<parquet::FLBAType>>(chunk);
  }
}

}  // namespace shoal
