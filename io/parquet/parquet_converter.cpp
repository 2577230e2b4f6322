#include "shoal/io/parquet/parquet_converter.h"

#include <arrow/util/decimal.h>
#include <arrow/util/float16.h>
#include <parquet/exception.h>

#include <algorithm>
#include <numeric>

#include "shoal/io/text.h"

namespace shoal {
namespace {

using Type = ParquetColumn::Type;

constexpr std::int64_t kBillion = 1'000'000'000;
constexpr std::int64_t kSecondsADay = 86'400;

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

}  // namespace

template <std::integral T>
void ParquetConverter::add(std::span<const T> stored) {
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

template void ParquetConverter::add(std::span<const bool>);
template void ParquetConverter::add(std::span<const std::int32_t>);
template void ParquetConverter::add(std::span<const std::int64_t>);

// Nanoseconds of the day, then the Julian day.
void ParquetConverter::add(std::span<const parquet::Int96> stored) {
  constexpr std::int64_t kJulianDayOf1970 = 2'440'588;
  for (const parquet::Int96& value : stored) {
    const std::uint64_t nanoseconds = (std::uint64_t{value.value[1]} << 32U) | value.value[0];
    Timestamp time = from_ticks(static_cast<std::int64_t>(nanoseconds), kBillion);
    time.seconds += (static_cast<std::int32_t>(value.value[2]) - kJulianDayOf1970) * kSecondsADay;
    values_.times.push_back(time);
  }
}

void ParquetConverter::add(std::span<const parquet::ByteArray> stored) {
  if (logical_.is_string()) {
    add_strings(stored);
    return;
  }
  for (const parquet::ByteArray& value : stored) {
    add_bytes(value.ptr, value.len);
  }
}

void ParquetConverter::add(std::span<const parquet::FixedLenByteArray> stored) {
  for (const parquet::FixedLenByteArray& value : stored) {
    add_bytes(value.ptr, column_.type_length());
  }
}

bool ParquetConverter::is_unsigned() const {
  return logical_.is_int() && !static_cast<const parquet::IntLogicalType&>(logical_).is_signed();
}

std::int64_t ParquetConverter::ticks_a_second() const {
  switch (static_cast<const parquet::TimestampLogicalType&>(logical_).time_unit()) {
    case parquet::LogicalType::TimeUnit::MILLIS:
      return 1'000;
    case parquet::LogicalType::TimeUnit::MICROS:
      return 1'000'000;
    default:
      return kBillion;
  }
}

void ParquetConverter::add_word(std::string_view text) {
  values_.word_numbers.push_back(static_cast<std::int32_t>(values_.word_count()));
  values_.add_word(text);
}

// As add_word does, but with room made once.
void ParquetConverter::add_strings(std::span<const parquet::ByteArray> stored) {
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

void ParquetConverter::add_bytes(const std::uint8_t* bytes, std::size_t size) {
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

}  // namespace shoal
