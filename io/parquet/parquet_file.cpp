#include "shoal/io/parquet/parquet_file.h"

#include <arrow/memory_pool.h>
#include <arrow/util/decimal.h>
#include <arrow/util/float16.h>
#include <parquet/column_reader.h>
#include <parquet/file_reader.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <fstream>
#include <numeric>

#include "shoal/framework/error.h"
#include "shoal/framework/suggest.h"
#include "shoal/io/byte_source.h"
#include "shoal/io/text.h"

namespace shoal {
namespace {

using Type = ParquetColumn::Type;
using Node = parquet::schema::Node;

constexpr std::int64_t kBillion = 1'000'000'000;
constexpr std::int64_t kSecondsADay = 86'400;

// Turns Arrow's exceptions into ours. `where` is called only then.
template <class Where, class Action>
auto guarded(const Where& where, const Action& action) {
  try {
    return action();
  } catch (const Error&) {
    throw;
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& error) {
    const auto* with_status = dynamic_cast<const parquet::ParquetStatusException*>(&error);
    if (with_status != nullptr && with_status->status().IsOutOfMemory()) {
      fail("{}: out of memory for a page of the Parquet file", where());
    }
    const std::string_view cause = error.what();
    refuse("{}: the Parquet file is damaged, cut short or encrypted ({})", where(),
           printable(cause.substr(0, cause.find('\n'))));
  }
}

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

// The definition level from which a list has an entry, be it null.
int entry_level(const parquet::ColumnDescriptor& column) {
  int level = column.max_definition_level();
  const Node* node = column.schema_node().get();
  for (; node != nullptr && !node->is_repeated(); node = node->parent()) {
    level -= node->is_optional() ? 1 : 0;
  }
  return level;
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

ParquetColumn describe(const parquet::ColumnDescriptor& column) {
  auto [type, stored_as] = type_of(column);
  for (int depth = 0; depth < column.max_repetition_level(); ++depth) {
    stored_as = fmt::format("list<{}>", stored_as);
  }
  return {name_of(column), type, column.max_repetition_level(), stored_as};
}

Timestamp from_ticks(std::int64_t ticks, std::int64_t ticks_a_second) {
  const std::int64_t rest = ticks % ticks_a_second;
  const std::int64_t borrowed = rest < 0 ? 1 : 0;
  return {ticks / ticks_a_second - borrowed,
          static_cast<std::int32_t>((rest + borrowed * ticks_a_second) * (kBillion / ticks_a_second))};
}

std::string decimal_text(std::string digits, int scale) {
  if (scale <= 0) {
    return digits;
  }
  const Index sign = digits.starts_with('-') ? 1 : 0;
  digits.insert(sign, std::max<Index>(0, sign + scale + 1 - count_of(digits)), '0');
  digits.insert(digits.end() - scale, '.');
  return digits;
}

std::string hex_digits(std::string_view bytes) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string text;
  for (const unsigned char byte : bytes) {
    text += kDigits[byte / 16];
    text += kDigits[byte % 16];
  }
  return text;
}

std::string uuid_text(std::string_view bytes) {
  std::string text = hex_digits(bytes);
  for (const int place : {20, 16, 12, 8}) {
    text.insert(text.begin() + place, '-');
  }
  return text;
}

// Old writers store strings as plain binary too.
bool is_text(std::string_view bytes) {
  return std::ranges::none_of(bytes, [](unsigned char byte) { return byte < ' ' && byte != '\t'; }) &&
         is_utf8(bytes);
}

// Appends stored values to ParquetValues, by their logical type.
class Converter {
 public:
  Converter(const parquet::ColumnDescriptor& column, ParquetValues& values)
      : column_(column), logical_(*column.logical_type()), values_(values) {}

  template <std::integral T>
  void add(std::span<const T> stored) {
    if (values_.type == Type::decimal) {
      for (const T value : stored) {
        add_word(decimal_text(std::to_string(value), column_.type_scale()));
      }
    } else if (values_.type == Type::date) {
      for (const T days : stored) {
        values_.times.push_back({days * kSecondsADay, 0});
      }
    } else if (values_.type == Type::timestamp) {
      const std::int64_t unit = ticks_a_second();
      for (const T ticks : stored) {
        values_.times.push_back(from_ticks(ticks, unit));
      }
    } else if (sizeof(T) == sizeof(std::uint32_t) && is_unsigned()) {
      for (const T bits : stored) {
        values_.integers.push_back(static_cast<std::uint32_t>(bits));
      }
    } else {
      values_.integers.insert(values_.integers.end(), stored.begin(), stored.end());
    }
  }

  template <std::floating_point T>
  void add(std::span<const T> stored) {
    values_.reals.insert(values_.reals.end(), stored.begin(), stored.end());
  }

  // Nanoseconds of the day, then the Julian day.
  void add(std::span<const parquet::Int96> stored) {
    constexpr std::int64_t kJulianDayOf1970 = 2'440'588;
    for (const parquet::Int96& value : stored) {
      const std::uint64_t nanoseconds = (std::uint64_t{value.value[1]} << 32U) | value.value[0];
      Timestamp time = from_ticks(static_cast<std::int64_t>(nanoseconds), kBillion);
      time.seconds += (static_cast<std::int32_t>(value.value[2]) - kJulianDayOf1970) * kSecondsADay;
      values_.times.push_back(time);
    }
  }

  void add(std::span<const parquet::ByteArray> stored) {
    if (logical_.is_string()) {
      add_strings(stored);
      return;
    }
    for (const parquet::ByteArray& value : stored) {
      add_bytes(value.ptr, value.len);
    }
  }

  void add(std::span<const parquet::FixedLenByteArray> stored) {
    for (const parquet::FixedLenByteArray& value : stored) {
      add_bytes(value.ptr, column_.type_length());
    }
  }

 private:
  bool is_unsigned() const {
    return logical_.is_int() && !static_cast<const parquet::IntLogicalType&>(logical_).is_signed();
  }

  std::int64_t ticks_a_second() const {
    switch (static_cast<const parquet::TimestampLogicalType&>(logical_).time_unit()) {
      case parquet::LogicalType::TimeUnit::MILLIS:
        return 1'000;
      case parquet::LogicalType::TimeUnit::MICROS:
        return 1'000'000;
      default:
        return kBillion;
    }
  }

  void add_word(std::string_view text) {
    values_.word_numbers.push_back(static_cast<std::int32_t>(values_.word_count()));
    values_.add_word(text);
  }

  // As add_word does, but with room made once.
  void add_strings(std::span<const parquet::ByteArray> stored) {
    const auto first_word = static_cast<std::int32_t>(values_.word_count());
    values_.word_numbers.resize(values_.word_numbers.size() + stored.size());
    std::iota(values_.word_numbers.end() - count_of(stored), values_.word_numbers.end(), first_word);
    values_.word_offsets.resize(values_.word_offsets.size() + stored.size());
    std::size_t* offsets = values_.word_offsets.data() + first_word;
    for (std::size_t i = 0; i < stored.size(); ++i) {
      offsets[i + 1] = offsets[i] + stored[i].len;
    }
    values_.letters.resize(values_.word_offsets.back());
    char* next = values_.letters.data() + offsets[0];
    for (const parquet::ByteArray& value : stored) {
      next = std::copy_n(reinterpret_cast<const char*>(value.ptr), value.len, next);
    }
  }

  void add_bytes(const std::uint8_t* bytes, std::size_t size) {
    if (values_.type == Type::text) {
      const std::string_view text(reinterpret_cast<const char*>(bytes), size);
      if (is_uuid_) {
        add_word(uuid_text(text));
      } else if (is_binary_ && !is_text(text)) {
        add_word(hex_digits(text));
      } else {
        add_word(text);
      }
    } else if (values_.type == Type::real) {
      values_.reals.push_back(arrow::util::Float16::FromLittleEndian(bytes).ToDouble());
    } else {
      constexpr int kMostDigits = 76;
      const auto number = arrow::Decimal256::FromBigEndian(bytes, static_cast<std::int32_t>(size));
      if (!number.ok() || column_.type_scale() > kMostDigits) {
        throw parquet::ParquetException("a decimal has more than 76 digits");
      }
      add_word(decimal_text(number->ToIntegerString(), column_.type_scale()));
    }
  }

  const parquet::ColumnDescriptor& column_;
  const parquet::LogicalType& logical_;
  ParquetValues& values_;
  bool is_uuid_ = logical_.is_UUID();
  bool is_binary_ = !logical_.is_string();
};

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

struct Chunk {
  const ParquetFile& file;
  Index group;
  std::size_t column;
  std::shared_ptr<parquet::ColumnReader> reader;
};

template <class Physical>
class ValueCursor final : public LevelCursor {
 public:
  explicit ValueCursor(const Chunk& chunk)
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
  Converter converter_;
  std::array<Stored, kBatch> stored_{};
};

// For text whose pages all refer to the dictionary.
class DictionaryCursor final : public LevelCursor {
 public:
  explicit DictionaryCursor(const Chunk& chunk)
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
      Converter(*reader_->descr(), values_).add(std::span(words, word_count));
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

std::unique_ptr<ParquetCursor> make_cursor(const Chunk& chunk) {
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

parquet::ReaderProperties reader_properties() {
  // Arrow's own allocator reserves a gigabyte, which would count against a job's memory limit.
  parquet::ReaderProperties properties(arrow::system_memory_pool());
  // Else a cursor would hold its whole column.
  properties.enable_buffered_stream();
  properties.set_buffer_size(1 << 16);
  properties.set_page_checksum_verification(true);
  return properties;
}

}  // namespace

bool is_parquet(const std::string& path) {
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(path, ignored)) {
    return false;
  }
  std::array<char, 5> head{};
  std::ifstream(path, std::ios::binary).read(head.data(), head.size());
  const std::string_view magic(head.data(), 4);
  // A header of text may begin with these letters too, but goes on as text.
  const auto next = static_cast<unsigned char>(head[4]);
  const bool goes_on_as_text = next >= ' ' || next == '\t' || next == '\r' || next == '\n';
  return magic == "PAR1" && !goes_on_as_text;
}

struct ParquetFile::Reader {
  std::unique_ptr<parquet::ParquetFileReader> file;
};

ParquetFile::ParquetFile(const std::string& path)
    : name_(open_file(path)->name()), reader_(std::make_unique<Reader>()) {
  guarded([&] { return name_; },
          [&] {
            reader_->file = parquet::ParquetFileReader::OpenFile(path, false, reader_properties());
            const std::shared_ptr<parquet::FileMetaData> metadata = reader_->file->metadata();
            for (int column = 0; column < metadata->num_columns(); ++column) {
              columns_.push_back(describe(*metadata->schema()->Column(column)));
            }
            constexpr Index kMostRows = Index{1} << 40U;
            for (int group = 0; group < metadata->num_row_groups(); ++group) {
              const auto stored = metadata->RowGroup(group);
              if (stored->num_rows() < 0 || stored->num_rows() > kMostRows ||
                  stored->num_columns() != metadata->num_columns()) {
                throw parquet::ParquetException("a row group has an impossible size");
              }
              first_rows_.push_back(first_rows_.back() + stored->num_rows());
            }
          });
}

ParquetFile::ParquetFile(ParquetFile&&) noexcept = default;
ParquetFile::~ParquetFile() = default;

std::vector<std::string_view> ParquetFile::column_names() const {
  std::vector<std::string_view> names;
  for (const ParquetColumn& column : columns_) {
    names.emplace_back(column.name);
  }
  return names;
}

Index ParquetFile::bytes(Index group, std::size_t column) const {
  return guarded([&] { return name_; },
                 [&] {
                   const auto stored = reader_->file->metadata()->RowGroup(static_cast<int>(group));
                   return stored->ColumnChunk(static_cast<int>(column))->total_compressed_size();
                 });
}

std::string ParquetFile::where(Index row) const {
  return fmt::format("{}, row {}", name_, row + 1);
}

void ParquetFile::require_readable(std::size_t column) const {
  const ParquetColumn& described = columns_[column];
  require(described.list_depth <= 1,
          "{}, column {}: its type is {}, and lists of lists cannot be read; flatten it", name_,
          excerpt(described.name), described.stored_as);
}

std::unique_ptr<ParquetCursor> ParquetFile::open(Index group, std::size_t column) const {
  const ParquetColumn& described = columns_[column];
  const auto where = [&] {
    return fmt::format("{}, column {}", name_, excerpt(described.name));
  };
  require_readable(column);
  return guarded(where, [&] {
    const int place = static_cast<int>(column);
    const bool has_words =
        described.type == Type::text &&
        reader_->file->metadata()->schema()->Column(place)->physical_type() == parquet::Type::BYTE_ARRAY;
    const auto chunks = reader_->file->RowGroup(static_cast<int>(group));
    return make_cursor({*this, group, column,
                        has_words
                            ? chunks->ColumnWithExposeEncoding(place, parquet::ExposedEncoding::DICTIONARY)
                            : chunks->Column(place)});
  });
}

}  // namespace shoal
