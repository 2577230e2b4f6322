// From a cell, as text or as a typed value, to what a raw block holds. A value and its text give the same.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "shoal/io/row_format.h"
#include "shoal/io/row_notes.h"

namespace shoal {

// 0 or 1 for false or true, no or yes, or their first letters, in any case.
std::optional<double> truth_value(std::string_view text);

// Those of a list that is written as text, without the empty ones.
class ListEntries {
 public:
  ListEntries(std::string_view cell, std::string_view separator);

  std::optional<std::string_view> next();

 private:
  std::string_view rest_;
  std::string_view separator_;
  bool in_brackets_;
};

// Reads the cells of one column, on one thread. A bad cell is an InputError that gives the cause but no
// place. Whether a cell is bad depends neither on the reading nor on the notes. Pass a null as empty text.
class CellReader {
 public:
  // The format, the spec and any notes must outlive it. `where` is called only for the notes.
  CellReader(const RowFormat& format, const ColumnSpec& spec, const RowReading& reading, RowNotes* notes,
             Locator where);

  // Of a label, a weight, a number or a bucket. Pass an integer or a boolean as a double.
  float number(std::string_view cell);
  float number(double value) const;

  // Of an id, or of one entry of a list. Nothing if it is missing.
  std::optional<Id> id(std::string_view cell);
  std::optional<Id> id(std::int64_t value);
  std::optional<Id> id(std::uint64_t value);

  // In seconds. A number's size tells its unit.
  std::int64_t time(std::string_view cell);

  // Appends the ids and weights of a list that is written as text, but no offset. The list may be in
  // brackets, with its entries in quotes, as data frames save it.
  void append_list(std::string_view cell, RowColumn& column);

 private:
  std::optional<double> written_number(std::string_view text);
  void append_entry(std::string_view entry, RowColumn& column);
  void check_text_id(std::string_view text);

  const ColumnSpec& spec_;
  TimeReading times_;
  bool has_decimal_comma_;
  bool surveys_decimals_;
  RowNotes* notes_;
  Locator where_;
  DecimalSurvey* decimals_ = nullptr;  // In the notes, from the first cell with a mark on.
  std::vector<Id> missing_ids_;
  std::vector<float> missing_numbers_;
};

}  // namespace shoal
