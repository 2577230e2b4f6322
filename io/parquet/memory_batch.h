// Rows that a program hands over in memory. They mean what they would in a Parquet file.
#pragma once

#include <span>

#include "shoal/io/parquet/columnar_data.h"
#include "shoal/io/row_format.h"
#include "shoal/io/row_notes.h"

namespace shoal {

// As `ParquetValues`, but for all rows, and in the caller's memory.
struct MemoryColumn {
  ParquetColumn described;
  bool is_readable = true;  // Otherwise nothing below is set.

  std::span<const Index> offsets;  // Empty if each row has one value.
  std::span<const Index> gaps;     // A row and a place for each.

  // One of these four has the values.
  std::span<const std::int64_t> integers;  // Also the ticks of times.
  std::span<const float> floats;
  std::span<const double> doubles;
  std::span<const Index> word_offsets;

  std::string_view letters;
  std::int64_t ticks_a_second = 1;
};

class MemoryBatch final : public ColumnarData {
 public:
  // Refuses columns whose parts do not fit each other.
  MemoryBatch(Index rows, std::vector<MemoryColumn> columns);

  Index bytes(Index /*group*/, std::size_t /*column*/) const override { return 0; }
  void require_readable(std::size_t column) const override;
  std::unique_ptr<ParquetCursor> open(Index group, std::size_t column) const override;

 private:
  std::vector<MemoryColumn> contents_;
};

struct DecodedBatch {
  RowBlock rows;  // Raw.
  RowNotes notes;
};

// What the cells leave open is read as in `precedents`, or else refused.
DecodedBatch decode_batch(std::shared_ptr<const ColumnarData> batch, const RowFormat& format,
                          const Precedents& precedents);

}  // namespace shoal
