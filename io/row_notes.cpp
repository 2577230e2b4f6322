#include "shoal/io/row_notes.h"

#include "shoal/framework/error.h"

namespace shoal {
namespace {

constexpr const char* kDayFirst = "reading.day_first";
constexpr std::string_view kDecimalComma = "reading.decimal_comma.";  // And the column's name.

}  // namespace

void RowNotes::skip_row(std::string_view fault) {
  if (skipped_rows++ == 0) {
    first_skipped = fault;
  }
}

void RowNotes::merge(const RowNotes& later) {
  times.merge(later.times);
  for (const auto& [column, survey] : later.decimals) {
    decimals[column].merge(survey);
  }
  oddities.insert(later.oddities.begin(), later.oddities.end());
  if (skipped_rows == 0) {
    first_skipped = later.first_skipped;
  }
  skipped_rows += later.skipped_rows;
}

Precedents RowNotes::precedents() const {
  Precedents result;
  if (const std::optional<bool> day_first = times.shown_day_first()) {
    result[kDayFirst] = *day_first ? 1 : 0;
  }
  for (const auto& [column, survey] : decimals) {
    if (const std::optional<bool> comma = survey.shown_comma()) {
      result[std::string(kDecimalComma) + column] = *comma ? 1 : 0;
    }
  }
  return result;
}

void RowNotes::follow(const Precedents& precedents) {
  for (const auto& [name, value] : precedents) {
    if (name == kDayFirst) {
      times.presume(value != 0, {"data.train", "a date"});
    } else if (name.starts_with(kDecimalComma)) {
      decimals[name.substr(kDecimalComma.size())].presume(value != 0, {"data.train", "a decimal comma"});
    }
  }
}

RowReading RowNotes::settle(Index kept_rows) const {
  require(skipped_rows <= kept_rows, "{} of {} rows are bad, too many to skip; the first is {}", skipped_rows,
          skipped_rows + kept_rows, first_skipped);
  RowReading reading{times.settle()};
  DecimalSurvey all;
  for (const auto& [column, survey] : decimals) {
    all.merge(survey);
  }
  for (const auto& [column, survey] : decimals) {
    if (survey.needs_decimal_comma(all)) {
      reading.decimal_commas.insert(column);
    }
  }
  return reading;
}

std::vector<std::string> RowNotes::warnings() const {
  std::vector<std::string> result;
  if (skipped_rows > 0) {
    result.push_back(fmt::format("skipped {} bad row{} {}", skipped_rows,
                                 skipped_rows == 1 ? ":" : "s; the first is", first_skipped));
  }
  for (const auto& [subject, warning] : oddities) {
    result.push_back(warning);
  }
  return result;
}

std::string RowNotes::serialized() const {
  std::string packed;
  times.pack_into(packed);
  pack(packed, count_of(decimals));
  for (const auto& [column, survey] : decimals) {
    pack(packed, column);
    survey.pack_into(packed);
  }
  pack(packed, count_of(oddities));
  for (const auto& [subject, warning] : oddities) {
    pack(packed, subject);
    pack(packed, warning);
  }
  pack(packed, skipped_rows);
  pack(packed, first_skipped);
  return packed;
}

RowNotes RowNotes::from_serialized(std::string_view packed) {
  RowNotes notes;
  notes.times.unpack_from(packed);
  for (Index left = unpack_number(packed); left > 0; --left) {
    const std::string column = unpack_text(packed);
    notes.decimals[column].unpack_from(packed);
  }
  for (Index left = unpack_number(packed); left > 0; --left) {
    const std::string subject = unpack_text(packed);
    notes.oddities[subject] = unpack_text(packed);
  }
  notes.skipped_rows = unpack_number(packed);
  notes.first_skipped = unpack_text(packed);
  return notes;
}

}  // namespace shoal
