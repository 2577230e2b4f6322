#include "shoal/io/stream/index_key.h"

#include <bit>

#include "shoal/io/packed_text.h"

namespace shoal {
namespace {

// Raise it with any change to what a cell is read as, or to what an index holds.
constexpr Index kIndexVersion = 1;

template <class T>
void spell(std::string& key, const T& value) {
  if constexpr (std::is_same_v<T, std::string>) {
    pack(key, value);
  } else if constexpr (std::is_same_v<T, float>) {
    pack(key, std::bit_cast<std::int32_t>(value));
  } else if constexpr (requires { value.has_value(); }) {
    pack(key, value.has_value() ? 1 : 0);
    spell(key, value.value_or(typename T::value_type{}));
  } else if constexpr (requires { value.size(); }) {
    pack(key, count_of(value));
    for (const auto& element : value) {
      spell(key, element);
    }
  } else {
    pack(key, static_cast<Index>(value));
  }
}

template <class... Values>
void spell_all(std::string& key, const Values&... values) {
  (spell(key, values), ...);
}

}  // namespace

// The bindings name every member, so that a new one does not compile until it is in the key.
std::string index_key(const RowFormat& format, const RowReading& reading) {
  std::string key;
  const auto& [times, decimal_commas] = reading;
  const auto& [day_first, compact_dates] = times;
  const auto& [columns, delimiter, header, multiline, skips_bad_rows, decimal_mark, sides, table, spare,
               warns_of_empty_rows] = format;  // Side files are joined later.
  spell_all(key, kIndexVersion, day_first, compact_dates, decimal_commas);
  spell_all(key, delimiter, header, multiline, skips_bad_rows, decimal_mark, table, spare.numbers,
            spare.whole_width, warns_of_empty_rows, count_of(columns));
  for (const ColumnSpec& column : columns) {
    // The last three are for event logs, which have no index.
    const auto& [name, type, from, separator, weight_separator, weights_from, missing, side, group, place,
                 positive_from, default_value, log1p, standardize, boundaries, of, from_key, constant,
                 is_outcome, positive, positive_bits] = column;
    spell_all(key, name, type, from, separator, weight_separator, weights_from, missing, side, group, place,
              positive_from, default_value, log1p, standardize, boundaries, of, from_key, constant);
  }
  return key;
}

}  // namespace shoal
