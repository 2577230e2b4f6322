#include "shoal/io/decimals.h"

#include <fast_float/fast_float.h>

#include <algorithm>

#include "shoal/framework/error.h"

namespace shoal {
namespace {

constexpr std::size_t kGroupDigits = 3;

// Too large a number is infinite, and too small a one is zero.
std::optional<double> parse_plain(std::string_view text) {
  double value = 0;
  const char* end = text.data() + text.size();
  const auto [stop, error] = fast_float::from_chars(text.data(), end, value);
  return error != std::errc::invalid_argument && stop == end ? std::optional(value) : std::nullopt;
}

std::size_t leading_digits(std::string_view text) {
  return static_cast<std::size_t>(std::ranges::find_if_not(text, is_digit) - text.begin());
}

// Moves the digits before any decimal mark to `plain`, without the marks between their thousands.
void take_whole_part(std::string_view& text, char decimal_mark, std::string& plain) {
  const std::size_t first_group = leading_digits(text);
  plain += text.substr(0, first_group);
  text.remove_prefix(first_group);
  if (first_group == 0 || first_group > kGroupDigits || plain.front() == '0') {
    return;
  }
  const std::array<std::string_view, 6> marks{
      decimal_mark == '.' ? "," : ".", " ", "'", "\u2019", "\u00a0", "\u202f"};
  const auto* mark = std::ranges::find_if(marks, [&](std::string_view one) { return text.starts_with(one); });
  while (mark != marks.end() && text.starts_with(*mark) &&
         leading_digits(text.substr(mark->size())) == kGroupDigits) {
    plain += text.substr(mark->size(), kGroupDigits);
    text.remove_prefix(mark->size() + kGroupDigits);
  }
}

std::optional<double> parse_with_mark(std::string_view text, char decimal_mark) {
  std::string plain;
  take_whole_part(text, decimal_mark, plain);
  if (text.starts_with(decimal_mark)) {
    plain += '.';
    text.remove_prefix(1);
  } else if (!text.empty()) {
    return std::nullopt;
  }
  plain += text;
  return parse_plain(plain);
}

std::optional<ParsedNumber> parse_magnitude(std::string_view text) {
  if (const std::optional<double> plain = parse_plain(text)) {
    const std::size_t whole = leading_digits(text);
    if (whole == text.size() || text[whole] != '.') {
      return ParsedNumber{*plain};
    }
    const bool may_be_grouped = text.size() == whole + 1 + kGroupDigits;
    const std::optional<double> grouped = may_be_grouped ? parse_with_mark(text, ',') : std::nullopt;
    return ParsedNumber{*plain, grouped ? DecimalForm::open_point : DecimalForm::point,
                        grouped.value_or(*plain)};
  }
  const std::optional<double> with_point = parse_with_mark(text, '.');
  const std::optional<double> with_comma = parse_with_mark(text, ',');
  if (with_point && with_comma) {
    const bool agree = *with_point == *with_comma;
    return ParsedNumber{*with_point, agree ? DecimalForm::none : DecimalForm::open_comma, *with_comma};
  }
  if (with_point) {
    return ParsedNumber{*with_point, DecimalForm::point};
  }
  return with_comma ? std::optional(ParsedNumber{*with_comma, DecimalForm::comma}) : std::nullopt;
}

}  // namespace

std::optional<ParsedNumber> parse_number(std::string_view text) {
  constexpr std::string_view kMinusSign = "\u2212";
  const bool is_negative = text.starts_with('-') || text.starts_with(kMinusSign);
  if (is_negative || text.starts_with('+')) {
    text.remove_prefix(text.starts_with(kMinusSign) ? kMinusSign.size() : 1);
  }
  if (text.empty() || text.front() == '-' || text.front() == '+') {
    return std::nullopt;
  }
  std::optional<ParsedNumber> number = parse_magnitude(text);
  if (number && is_negative) {
    number->value = -number->value;
    number->with_decimal_comma = -number->with_decimal_comma;
  }
  return number;
}

void DecimalSurvey::merge(const DecimalSurvey& later) {
  for (std::size_t form = 0; form < first_.size(); ++form) {
    first_[form].merge(later.first_[form]);
  }
}

void DecimalSurvey::pack_into(std::string& packed) const {
  for (const FirstCell& example : first_) {
    example.pack_into(packed);
  }
}

void DecimalSurvey::unpack_from(std::string_view& packed) {
  for (FirstCell& example : first_) {
    example.unpack_from(packed);
  }
}

std::optional<bool> DecimalSurvey::shown_comma() const {
  const auto comma = static_cast<bool>(first(DecimalForm::comma));
  return comma == static_cast<bool>(first(DecimalForm::point)) ? std::nullopt : std::optional(comma);
}

void DecimalSurvey::presume(bool comma, const FirstCell& source) {
  if (!first(DecimalForm::comma) && !first(DecimalForm::point)) {
    first_[static_cast<std::size_t>(comma ? DecimalForm::comma : DecimalForm::point)] = source;
  }
}

bool DecimalSurvey::needs_decimal_comma(const DecimalSurvey& all) const {
  constexpr std::string_view kFix = R"(set data.decimal_mark to "." or ",")";
  const FirstCell& point = first(DecimalForm::point);
  const FirstCell& comma = first(DecimalForm::comma);
  const FirstCell& open_comma = first(DecimalForm::open_comma);
  const FirstCell& open = open_comma ? open_comma : first(DecimalForm::open_point);
  if (open && point && comma) {
    refuse("{}: the number {} is ambiguous, as its column has both {} in {} and {} in {}; {}", open.where,
           open.cell, point.cell, point.where, comma.cell, comma.where, kFix);
  }
  if (open_comma && !point && !comma) {
    refuse("{}: the number {} may have a decimal comma or a thousands mark, and no other row tells; {}",
           open.where, open.cell, kFix);
  }
  if (const FirstCell& elsewhere = all.first(DecimalForm::comma); open && !point && !comma && elsewhere) {
    refuse("{}: the point in {} may be a thousands mark, as another column has {} in {}; {}", open.where,
           open.cell, elsewhere.cell, elsewhere.where, kFix);
  }
  return open && comma;
}

}  // namespace shoal
