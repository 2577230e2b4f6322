// Settles what no single cell of a column of times can: whether 20240102 is a date or a number of seconds,
// and whether 01/02/2024 is in January or February. Its memory does not grow with the column.
#pragma once

#include <array>
#include <string>
#include <string_view>

#include "shoal/io/first_cell.h"
#include "shoal/io/timestamp.h"

namespace shoal {

// How a column's cells with two readings are meant.
struct TimeReading {
  bool day_first = false;
  bool compact_dates = false;

  bool operator==(const TimeReading&) const = default;

  Timestamp of(const ParsedTime& parsed) const {
    const bool takes_other = parsed.form == TimeForm::month_first ? day_first : compact_dates;
    return takes_other ? parsed.other_reading.value_or(parsed.time) : parsed.time;
  }
};

class TimeSurvey {
 public:
  void add(std::string_view cell, const ParsedTime& parsed, const Locator& where);
  void merge(const TimeSurvey& later);
  void pack_into(std::string& packed) const;
  void unpack_from(std::string_view& packed);

  // Whether its dates show that the day comes first or the month; nothing if they show neither.
  std::optional<bool> shown_day_first() const;
  // Settles dates whose order is open, unless others of its own do.
  void presume(bool day_first, const FirstCell& source);

  // An InputError, with file and line, if the meaning is still open.
  TimeReading settle() const;

 private:
  const FirstCell& first(TimeForm form) const { return first_[static_cast<std::size_t>(form)]; }
  void refuse_mix(TimeForm one, TimeForm other, std::string_view fix) const;

  bool all_are_compact_dates_ = true;
  bool all_are_spreadsheet_days_ = true;
  FirstCell first_open_order_;
  std::array<FirstCell, static_cast<std::size_t>(TimeForm::day_first) + 1> first_;
};

}  // namespace shoal
