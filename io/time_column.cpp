#include "shoal/io/time_column.h"

namespace shoal {

void TimeColumn::add(std::string_view cell, const Locator& where) {
  const ParsedTime parsed = parse_time(cell);
  survey_.add(cell, parsed, where);
  const std::size_t row = times_.size();
  times_.push_back(parsed.time);
  if (parsed.other_reading && parsed.form == TimeForm::month_first) {
    as_day_first_.push_back({row, *parsed.other_reading});
  } else if (parsed.other_reading && survey_.all_are_compact_dates()) {
    as_compact_dates_.push_back({row, *parsed.other_reading});
  }
}

std::deque<Timestamp> TimeColumn::finish() && {
  const TimeReading settled = survey_.settle();
  const auto prefer = [this](const std::vector<OtherReading>& readings) {
    for (const OtherReading& reading : readings) {
      times_[reading.row] = reading.time;
    }
  };
  if (settled.day_first) {
    prefer(as_day_first_);
  }
  if (settled.compact_dates) {
    prefer(as_compact_dates_);
  }
  return std::move(times_);
}

}  // namespace shoal
