// Collects a column of times, and settles what no single cell can: whether 20240102 is a date or a number of
// seconds, and whether 01/02/2024 is in January or February.
#pragma once

#include <array>
#include <deque>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "shoal/io/timestamp.h"

namespace shoal {

class TimeColumn {
 public:
  // `where` gives the file and line of the cell being added.
  using Locator = std::function<std::string()>;

  // Throws as parse_time does.
  void add(std::string_view cell, const Locator& where);

  // The times in the order added. An InputError, with file and line, if their meaning is still open.
  std::deque<Timestamp> finish() &&;

 private:
  struct Example {
    std::string where;
    std::string cell;
  };

  struct OtherReading {
    std::size_t row;
    Timestamp time;
  };

  const std::optional<Example>& first(TimeForm form) const { return first_[static_cast<std::size_t>(form)]; }
  void refuse_mix(TimeForm one, TimeForm other, std::string_view fix) const;

  std::deque<Timestamp> times_;
  std::vector<OtherReading> as_compact_dates_;  // Kept only while every cell has been one.
  std::vector<OtherReading> as_day_first_;
  std::optional<Example> first_open_order_;
  std::array<std::optional<Example>, static_cast<std::size_t>(TimeForm::day_first) + 1> first_;
};

}  // namespace shoal
