// Collects a column of times, whose meaning is known only at its end.
#pragma once

#include <deque>
#include <string_view>
#include <vector>

#include "shoal/io/time_survey.h"

namespace shoal {

class TimeColumn {
 public:
  using Locator = TimeSurvey::Locator;

  // Throws as parse_time does.
  void add(std::string_view cell, const Locator& where);

  // The times in the order added. An InputError, with file and line, if their meaning is still open.
  std::deque<Timestamp> finish() &&;

 private:
  struct OtherReading {
    std::size_t row;
    Timestamp time;
  };

  TimeSurvey survey_;
  std::deque<Timestamp> times_;
  std::vector<OtherReading> as_compact_dates_;  // Kept only while every cell has been one.
  std::vector<OtherReading> as_day_first_;
};

}  // namespace shoal
