#include "shoal/io/parquet/parquet_values.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <chrono>
#include <cmath>

#include "shoal/framework/error.h"

namespace shoal {
namespace {

using Type = ParquetColumn::Type;

std::string real_text(double value, bool single_precision) {
  if (std::isnan(value)) {
    return {};
  }
  // Data frames turn a column of ids into floats once it has held a missing one.
  if (value == std::trunc(value) && std::abs(value) < 1e16) {
    return std::to_string(static_cast<std::int64_t>(value));
  }
  return single_precision ? fmt::to_string(static_cast<float>(value)) : fmt::to_string(value);
}

std::string time_text(Timestamp time, bool date_only) {
  constexpr std::int64_t kYear1 = -62'135'596'800;
  constexpr std::int64_t kYear10000 = 253'402'300'800;
  if (time.seconds < kYear1 || time.seconds >= kYear10000) {
    return fmt::format("{} seconds from 1970", time.seconds);
  }
  const std::chrono::sys_seconds point{std::chrono::seconds(time.seconds)};
  const auto midnight = std::chrono::floor<std::chrono::days>(point);
  const std::chrono::year_month_day date(midnight);
  std::string text = fmt::format("{:04}-{:02}-{:02}", static_cast<int>(date.year()),
                                 static_cast<unsigned>(date.month()), static_cast<unsigned>(date.day()));
  if (date_only) {
    return text;
  }
  const std::chrono::hh_mm_ss clock(point - midnight);
  text += fmt::format(" {:02}:{:02}:{:02}", clock.hours().count(), clock.minutes().count(),
                      clock.seconds().count());
  if (time.nanoseconds != 0) {
    text += fmt::format(".{:09}", time.nanoseconds);
    text.resize(text.find_last_not_of('0') + 1);
  }
  return text;
}

template <class Integer>
std::string_view digits_of(Integer number, std::string& buffer) {
  constexpr std::size_t kLongest = 20;
  if (buffer.size() < kLongest) {
    buffer.resize(kLongest);
  }
  return {buffer.data(), std::to_chars(buffer.data(), buffer.data() + kLongest, number).ptr};
}

}  // namespace

Timestamp from_ticks(std::int64_t ticks, std::int64_t ticks_a_second) {
  constexpr std::int64_t kBillion = 1'000'000'000;
  const std::int64_t rest = ticks % ticks_a_second;
  const std::int64_t borrowed = rest < 0 ? 1 : 0;
  return {ticks / ticks_a_second - borrowed,
          static_cast<std::int32_t>((rest + borrowed * ticks_a_second) * (kBillion / ticks_a_second))};
}

void ParquetValues::clear() {
  offsets.resize(1);
  gaps.clear();
  integers.clear();
  reals.clear();
  times.clear();
  word_numbers.clear();
  if (!words_are_dictionary) {
    word_offsets.resize(1);
    letters.resize(kMargin);
  }
}

Index ParquetValues::length(Index row) const {
  return offsets[row + 1] - offsets[row] + std::ssize(std::ranges::equal_range(gaps, row, {}, &Gap::row));
}

Index ParquetValues::value_among_gaps(Index row, Index place) const {
  const auto own = std::ranges::equal_range(gaps, row, {}, &Gap::row);
  const auto next_gap = std::ranges::lower_bound(own, place, {}, &Gap::place);
  const bool is_null = next_gap != own.end() && next_gap->place == place;
  return is_null ? offsets[row + 1] : offsets[row] + place - (next_gap - own.begin());
}

void ParquetValues::require_no_list(Index row) const {
  require(length(row) <= 1, "the cell is a list of {} values, where one is needed", length(row));
}

void ParquetValues::require_exact_id(Index value) const {
  if (type == Type::real && std::abs(reals[value]) > (single_precision ? 0x1p24 : 0x1p53)) {
    refuse("the id {} is a float that has lost digits; save the column as integers or as text", reals[value]);
  }
}

std::string ParquetValues::joined_text(Index row, Extent places) const {
  std::string joined;
  std::string buffer;
  for (Index place = places.begin; place < places.end; ++place) {
    const std::optional<Index> value = value_at(row, place);
    joined += place > places.begin ? "|" : "";
    joined += value ? text(*value, buffer) : "";
  }
  return joined;
}

std::string_view ParquetValues::text(Index value, std::string& buffer) const {
  switch (type) {
    case Type::boolean:
      return integers[value] != 0 ? "true" : "false";
    case Type::integer:
      return digits_of(integers[value], buffer);
    case Type::uint64:
      return digits_of(static_cast<std::uint64_t>(integers[value]), buffer);
    case Type::real:
      buffer = real_text(reals[value], single_precision);
      return buffer;
    case Type::date:
    case Type::timestamp:
      buffer = time_text(times[value], type == Type::date);
      return buffer;
    default:
      return word(word_numbers[value]);
  }
}

}  // namespace shoal
