// One column of a Parquet file, and its values for a run of rows, in a few plain types.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "shoal/framework/extent.h"
#include "shoal/io/timestamp.h"

namespace shoal {

// A leaf of the file's schema.
struct ParquetColumn {
  enum class Type : std::uint8_t { boolean, integer, uint64, real, decimal, text, date, timestamp };

  std::string name;  // A struct's leaves are "outer.inner", and a map's "NAME.key" and "NAME.value".
  Type type = Type::text;
  int list_depth = 0;
  std::string stored_as;  // Such as "int32" or "list<string>".
};

Timestamp from_ticks(std::int64_t ticks, std::int64_t ticks_a_second);

// Nulls are left out. Only the members for the column's type hold anything.
struct ParquetValues {
  static constexpr std::size_t kMargin = 8;  // Readable bytes before the first word.

  // A null inside a list.
  struct Gap {
    Index row;
    Index place;
  };

  ParquetColumn::Type type = ParquetColumn::Type::text;
  bool single_precision = false;
  std::vector<Index> offsets{0};  // Row r has values [offsets[r], offsets[r + 1]).
  std::vector<Gap> gaps;          // Ascending.

  std::vector<std::int64_t> integers;  // Also booleans, and the bits of a uint64.
  std::vector<double> reals;
  std::vector<Timestamp> times;  // Also dates.

  // Text and decimals: value v is the word `word_numbers[v]`. The words of a dictionary stay, with their
  // numbers, to the end of the row group.
  std::vector<std::int32_t> word_numbers;
  std::vector<std::size_t> word_offsets{kMargin};
  std::string letters = std::string(kMargin, ' ');
  bool words_are_dictionary = false;

  Index rows() const { return count_of(offsets) - 1; }
  Index word_count() const { return count_of(word_offsets) - 1; }

  std::string_view word(Index number) const {
    return {letters.data() + word_offsets[number], word_offsets[number + 1] - word_offsets[number]};
  }

  void add_word(std::string_view text) {
    letters += text;
    word_offsets.push_back(letters.size());
  }

  // Keeps the memory, and a dictionary.
  void clear();

  // The entries of a row's list, nulls included.
  Index length(Index row) const;

  // The value at a place of a row's list, from 0. Nothing for a null, or past the end.
  std::optional<Index> value_at(Index row, Index place) const {
    const Index value = gaps.empty() ? offsets[row] + place : value_among_gaps(row, place);
    return value < offsets[row + 1] ? std::optional(value) : std::nullopt;
  }

  // A row's one value, or nothing. An InputError, which names no file, for a longer list.
  std::optional<Index> only_value(Index row) const {
    if (!gaps.empty() || offsets[row + 1] - offsets[row] > 1) {
      require_no_list(row);
    }
    return value_at(row, 0);
  }

  // An InputError, which names no file, for a float so large that neighbouring ids have become one.
  void require_exact_id(Index value) const;

  // A value as the CSV of the same table has it; empty for NaN. It may lie in `buffer`.
  std::string_view text(Index value, std::string& buffer) const;
  // Of some places of a row's list, with a bar between them.
  std::string joined_text(Index row, Extent places) const;

 private:
  // Past the row's end for a null.
  Index value_among_gaps(Index row, Index place) const;
  void require_no_list(Index row) const;
};

}  // namespace shoal
