#include "shoal/io/parquet/parquet_cells.h"

#include <fast_float/fast_float.h>

#include <cmath>
#include <limits>

#include "shoal/framework/error.h"
#include "shoal/io/ids.h"
#include "shoal/io/loose_cells.h"
#include "shoal/io/short_cell.h"

namespace shoal {
namespace {

using Stored = ParquetColumn::Type;
using Type = ColumnSpec::Type;

static_assert(ShortCell::kLongest <= ParquetValues::kMargin);

constexpr float kMissing = std::numeric_limits<float>::quiet_NaN();
constexpr float kLargest = std::numeric_limits<float>::max();

// Not through CellReader's text, where the point of a decimal might set off thousands.
double number_at(const ParquetValues& values, Index value) {
  switch (values.type) {
    case Stored::real:
      return values.reals[value];
    case Stored::uint64:
      return static_cast<double>(static_cast<std::uint64_t>(values.integers[value]));
    case Stored::decimal: {
      const std::string_view digits = values.word(values.word_numbers[value]);
      double number = 0;
      fast_float::from_chars(digits.data(), digits.data() + digits.size(), number);
      return number;
    }
    default:
      return static_cast<double>(values.integers[value]);
  }
}

// Which rows are null is not left to a branch, since no processor could predict it. False if a number is
// too large.
template <class T>
bool spread(const std::vector<T>& values, const Index* offsets, Extent rows, float* numbers, Index stride) {
  static constexpr std::array<float, 2> kFactors{kMissing, 1};
  const Index last = count_of(values) - 1;
  bool overflows = false;
  for (Index row = rows.begin; row < rows.end; ++row, numbers += stride) {
    const auto value = static_cast<double>(values[std::min(offsets[row], last)]);
    overflows |= std::abs(value) > kLargest;
    *numbers = static_cast<float>(value) * kFactors[offsets[row + 1] - offsets[row]];
  }
  return !overflows;
}

// `offsets` are those of the ids that are about to be appended.
void append_offsets(const std::vector<Index>& offsets, Extent rows, RowColumn& column) {
  const Index shift = count_of(column.ids) - offsets[rows.begin];
  const auto first = column.offsets.insert(column.offsets.end(), offsets.begin() + rows.begin + 1,
                                           offsets.begin() + rows.end + 1);
  std::for_each(first, column.offsets.end(), [shift](Index& offset) { offset += shift; });
}

}  // namespace

bool ParquetCells::has_single_values() const {
  if (entry_ || !values_.gaps.empty()) {
    return false;
  }
  Index lengths = 0;
  for (Index row = rows_.begin; row < rows_.end; ++row) {
    lengths |= values_.offsets[row + 1] - values_.offsets[row];
  }
  return lengths <= 1;
}

std::optional<Index> ParquetCells::single_value() const {
  return entry_ ? values_.value_at(row_, *entry_) : values_.only_value(row_);
}

bool ParquetCells::write_plain_numbers(float* numbers, Index stride) const {
  const bool takes_any = (spec_.type == Type::number || spec_.type == Type::bucket) && spec_.missing.empty();
  if (!takes_any || values_.offsets.back() == 0 || !has_single_values()) {
    return false;
  }
  if (values_.type == Stored::real) {
    return spread(values_.reals, values_.offsets.data(), rows_, numbers, stride);
  }
  return values_.type <= Stored::integer &&
         spread(values_.integers, values_.offsets.data(), rows_, numbers, stride);
}

void ParquetCells::write_numbers(float* numbers, Index stride) {
  if (write_plain_numbers(numbers, stride)) {
    return;
  }
  for (row_ = rows_.begin; row_ < rows_.end; ++row_, numbers += stride) {
    const std::optional<Index> value = single_value();
    if (value && values_.type == Stored::text) {
      *numbers = reader_.number(values_.text(*value, buffer_));
    } else {
      *numbers = reader_.number(value ? number_at(values_, *value) : kMissing);
    }
  }
}

void ParquetCells::append_times(std::vector<std::int64_t>& times, TimeSurvey* survey, const Locator& where) {
  const bool is_typed = values_.type == Stored::date || values_.type == Stored::timestamp;
  for (row_ = rows_.begin; row_ < rows_.end; ++row_) {
    const std::optional<Index> value = single_value();
    if (!value || !is_typed) {
      times.push_back(reader_.time(value ? values_.text(*value, buffer_) : std::string_view()));
      continue;
    }
    // One is enough to tell the survey that there are dates.
    if (survey != nullptr && row_ == rows_.begin) {
      survey->add(values_.text(*value, buffer_), {values_.times[*value], TimeForm::date}, where);
    }
    times.push_back(values_.times[*value].seconds);
  }
}

std::optional<Id> ParquetCells::id_of(Index value) {
  if (values_.type == Stored::integer) {
    return reader_.id(values_.integers[value]);
  }
  if (values_.type == Stored::uint64) {
    return reader_.id(static_cast<std::uint64_t>(values_.integers[value]));
  }
  values_.require_exact_id(value);
  if (values_.type == Stored::real && values_.reals[value] == std::trunc(values_.reals[value])) {
    return reader_.id(static_cast<Id>(values_.reals[value]));
  }
  return reader_.id(values_.text(value, buffer_));
}

void ParquetCells::append_plain_ids(RowColumn& column) const {
  append_offsets(values_.offsets, rows_, column);
  column.ids.insert(column.ids.end(), values_.integers.begin() + values_.offsets[rows_.begin],
                    values_.integers.begin() + values_.offsets[rows_.end]);
}

// It goes by value and not by row, and so has no branch on which rows are null.
void ParquetCells::append_words(WordIds& words, RowColumn& column) {
  using State = WordIds::State;
  if (!values_.words_are_dictionary) {
    words.states.clear();
  }
  words.ids.resize(values_.word_count());
  words.states.resize(values_.word_count(), State::unknown);
  const Index* offsets = values_.offsets.data();
  const Index first = offsets[rows_.begin];
  const Index count = offsets[rows_.end] - first;
  const std::int32_t* numbers = values_.word_numbers.data() + first;

  row_ = rows_.begin;
  const bool takes_any = spec_.missing.empty();
  const State* states = words.states.data();
  for (Index i = 0; i < count; ++i) {
    if (const Index word = numbers[i]; states[word] == State::unknown) {
      // Shorter words may be "NA" or "null", which the notes must see.
      const std::string_view text = values_.word(word);
      if (takes_any && !text.empty() && read_simple_id(text, kLongestMissingWord + 1, words.ids[word])) {
        words.states[word] = State::present;
        continue;
      }
      while (offsets[row_ + 1] <= first + i) {
        ++row_;
      }
      const std::optional<Id> id = reader_.id(text);
      words.ids[word] = id.value_or(0);
      words.states[word] = id ? State::present : State::missing;
    }
  }

  std::vector<Index> kept_before(count + 1);
  Index kept = kept_before[0] = count_of(column.ids);
  column.ids.resize(kept + count);
  for (Index i = 0; i < count; ++i) {
    column.ids[kept] = words.ids[numbers[i]];
    kept += static_cast<Index>(states[numbers[i]] == State::present);
    kept_before[i + 1] = kept;
  }
  column.ids.resize(kept);
  column.offsets.resize(column.offsets.size() + rows_.size());
  std::transform(offsets + rows_.begin + 1, offsets + rows_.end + 1, column.offsets.end() - rows_.size(),
                 [&](Index offset) { return kept_before[offset - first]; });
}

void ParquetCells::append_ids(WordIds& words, RowColumn& column) {
  const bool takes_all = spec_.type == Type::id_list || has_single_values();
  if (takes_all && values_.type == Stored::integer && spec_.missing.empty()) {
    append_plain_ids(column);
    return;
  }
  const bool splits = values_.type == Stored::text && !spec_.separator.empty();
  if (takes_all && values_.type == Stored::text && !splits) {
    append_words(words, column);
    return;
  }
  for (row_ = rows_.begin; row_ < rows_.end; ++row_) {
    Extent taken{values_.offsets[row_], values_.offsets[row_ + 1]};
    if (!takes_all) {
      const std::optional<Index> value = single_value();
      taken = value ? Extent{*value, *value + 1} : Extent{};
    }
    for (Index value = taken.begin; value < taken.end; ++value) {
      if (splits) {
        reader_.append_list(values_.text(value, buffer_), column);
      } else if (const std::optional<Id> id = id_of(value)) {
        column.ids.push_back(*id);
      }
    }
    column.offsets.push_back(count_of(column.ids));
  }
}

void ParquetCells::append_texts(RowColumn& column) {
  for (row_ = rows_.begin; row_ < rows_.end; ++row_) {
    append_text(
        values_.joined_text(row_, entry_ ? Extent{*entry_, *entry_ + 1} : Extent{0, values_.length(row_)}),
        column);
  }
}

void ParquetCells::append_weighted_ids(const ParquetValues& weights, RowColumn& column) {
  for (row_ = rows_.begin; row_ < rows_.end; ++row_) {
    const Index length = values_.length(row_);
    require(length == weights.length(row_), "the list has length {}, but its weights have length {}", length,
            weights.length(row_));
    for (Index place = 0; place < length; ++place) {
      const std::optional<Index> value = values_.value_at(row_, place);
      const std::optional<Id> id = value ? id_of(*value) : std::nullopt;
      if (!id) {
        continue;
      }
      const std::optional<Index> stored = weights.value_at(row_, place);
      const double weight = stored ? number_at(weights, *stored) : kMissing;
      require(std::abs(weight) <= kLargest, "the weight of entry {} is not a finite number", place + 1);
      column.ids.push_back(*id);
      column.weights.push_back(static_cast<float>(weight));
    }
    column.offsets.push_back(count_of(column.ids));
  }
}

}  // namespace shoal
