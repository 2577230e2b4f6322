// Numbers as people write them, with a decimal point or comma and perhaps with thousands set apart.
#pragma once

#include <array>
#include <optional>
#include <string_view>

#include "shoal/io/first_cell.h"

namespace shoal {

// What a cell shows of its column's decimal mark.
enum class DecimalForm : std::uint8_t {
  point,       // 1.5, 1,234.5 and 1,234,567.
  comma,       // 1,5, 1.234,5 and 1.234.567.
  open_point,  // 1.234
  open_comma,  // 1,234
  none,
};

struct ParsedNumber {
  double value = 0;  // If the decimal mark is a point. May be infinite or NaN.
  DecimalForm form = DecimalForm::none;
  double with_decimal_comma = value;  // Differs only for an open form.
};

// Nothing if the text is not a number.
std::optional<ParsedNumber> parse_number(std::string_view text);

// Settles what the open forms mean in one column.
class DecimalSurvey {
 public:
  void add(std::string_view cell, DecimalForm form, const Locator& where) {
    first_[static_cast<std::size_t>(form)].offer(cell, where);
  }
  void merge(const DecimalSurvey& later);
  void pack_into(std::string& packed) const;
  void unpack_from(std::string_view& packed);

  // Whether its cells show a decimal comma or a point; nothing if neither or both.
  std::optional<bool> shown_comma() const;
  // As if it had such a cell, unless it shows a mark of its own.
  void presume(bool comma, const FirstCell& source);

  // Whether it has open forms, and they have a decimal comma. An InputError if the column does not tell.
  // `all` is the merged survey of all columns.
  bool needs_decimal_comma(const DecimalSurvey& all) const;

 private:
  const FirstCell& first(DecimalForm form) const { return first_[static_cast<std::size_t>(form)]; }

  std::array<FirstCell, static_cast<std::size_t>(DecimalForm::none)> first_;
};

}  // namespace shoal
