// From the values of one Parquet column to a column of a raw block.
#pragma once

#include "shoal/framework/extent.h"
#include "shoal/io/parquet/parquet_values.h"
#include "shoal/io/row_cells.h"

namespace shoal {

// The ids of a dictionary's words, each found when it is first met.
struct WordIds {
  enum class State : std::uint8_t { missing, present, unknown };

  std::vector<Id> ids;
  std::vector<State> states;
};

// Reads some rows of one source. The common cases take a loop without calls, and all others CellReader. A bad
// cell is an InputError that names no place.
class ParquetCells {
 public:
  // `entry` picks one entry of each list. `row` is kept at the row in hand, for messages and notes.
  ParquetCells(const ColumnSpec& spec, CellReader& reader, const ParquetValues& values,
               std::optional<Index> entry, Extent rows, Index& row)
      : spec_(spec), reader_(reader), values_(values), entry_(entry), rows_(rows), row_(row) {}

  // To every `stride`-th place.
  void write_numbers(float* numbers, Index stride);
  void append_times(std::vector<std::int64_t>& times, TimeSurvey* survey, const Locator& where);
  void append_ids(WordIds& words, RowColumn& column);
  void append_texts(RowColumn& column);
  void append_weighted_ids(const ParquetValues& weights, RowColumn& column);

 private:
  bool has_single_values() const;
  std::optional<Index> single_value() const;
  std::optional<Id> id_of(Index value);
  bool write_plain_numbers(float* numbers, Index stride) const;
  void append_plain_ids(RowColumn& column) const;
  void append_words(WordIds& words, RowColumn& column);

  const ColumnSpec& spec_;
  CellReader& reader_;
  const ParquetValues& values_;
  std::optional<Index> entry_;
  Extent rows_;
  Index& row_;
  std::string buffer_;
};

}  // namespace shoal
