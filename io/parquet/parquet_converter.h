// Appends stored values to ParquetValues, by their logical type. Only for sources that see Arrow's headers.
#pragma once

#include <parquet/schema.h>

#include <concepts>
#include <span>

#include "shoal/io/parquet/parquet_values.h"

namespace shoal {

class ParquetConverter {
 public:
  ParquetConverter(const parquet::ColumnDescriptor& column, ParquetValues& values)
      : column_(column), logical_(*column.logical_type()), values_(values) {}

  // For booleans, and integers of 32 and 64 bits.
  template <std::integral T>
  void add(std::span<const T> stored);

  template <std::floating_point T>
  void add(std::span<const T> stored) {
    values_.reals.insert(values_.reals.end(), stored.begin(), stored.end());
  }

  void add(std::span<const parquet::Int96> stored);
  void add(std::span<const parquet::ByteArray> stored);
  void add(std::span<const parquet::FixedLenByteArray> stored);

 private:
  bool is_unsigned() const;
  std::int64_t ticks_a_second() const;
  void add_word(std::string_view text);
  void add_strings(std::span<const parquet::ByteArray> stored);
  void add_bytes(const std::uint8_t* bytes, std::size_t size);

  const parquet::ColumnDescriptor& column_;
  const parquet::LogicalType& logical_;
  ParquetValues& values_;
  bool is_uuid_ = logical_.is_UUID();
  bool is_binary_ = !logical_.is_string();
};

}  // namespace shoal
