#include "shoal/io/time_column.h"

#include <algorithm>

#include "shoal/framework/error.h"
#include "shoal/io/text.h"

namespace shoal {
namespace {

bool is_spreadsheet_day(Timestamp time) {
  constexpr std::int64_t kDayOf1990 = 32'874;
  constexpr std::int64_t kDayOf2050 = 54'789;
  return time.seconds >= kDayOf1990 && time.seconds <= kDayOf2050;
}

}  // namespace

void TimeColumn::add(std::string_view cell, const Locator& where) {
  const ParsedTime parsed = parse_time(cell);
  const std::size_t row = times_.size();
  times_.push_back(parsed.time);

  std::optional<Example>* example = &first_[static_cast<std::size_t>(parsed.form)];
  if (parsed.other_reading && parsed.form == TimeForm::month_first) {
    as_day_first_.push_back({row, *parsed.other_reading});
    example = &first_open_order_;
  } else if (parsed.other_reading && as_compact_dates_.size() == row) {
    as_compact_dates_.push_back({row, *parsed.other_reading});
  }
  if (!*example) {
    *example = Example{where(), excerpt(cell)};
  }
}

void TimeColumn::refuse_mix(TimeForm one, TimeForm other, std::string_view fix) const {
  const std::optional<Example>& odd = first(one);
  const std::optional<Example>& usual = first(other);
  if (odd && usual) {
    refuse("{}: the time {} does not go with {} in {}; {}", odd->where, odd->cell, usual->cell, usual->where,
           fix);
  }
}

std::deque<Timestamp> TimeColumn::finish() && {
  constexpr std::string_view kYearFirst = "write dates with the year first, as in 2024-01-31";
  refuse_mix(TimeForm::day_first, TimeForm::month_first, kYearFirst);
  for (const TimeForm form :
       {TimeForm::finer_unit, TimeForm::date, TimeForm::month_first, TimeForm::day_first}) {
    refuse_mix(TimeForm::small_number, form, "write all times in one form and unit");
  }
  if (first_open_order_ && !first(TimeForm::day_first) && !first(TimeForm::month_first)) {
    refuse("{}: the date {} may have the day or the month first, and no other row tells; {}",
           first_open_order_->where, first_open_order_->cell, kYearFirst);
  }

  if (first(TimeForm::small_number) && std::ranges::all_of(times_, is_spreadsheet_day)) {
    refuse(
        "{}: {} and all other times look like a spreadsheet's day numbers; export them as dates or, if they "
        "are seconds, count them from 0 or from 1970",
        first(TimeForm::small_number)->where, first(TimeForm::small_number)->cell);
  }

  const auto prefer = [this](const std::vector<OtherReading>& readings) {
    for (const OtherReading& reading : readings) {
      times_[reading.row] = reading.time;
    }
  };
  if (first(TimeForm::day_first)) {
    prefer(as_day_first_);
  }
  if (as_compact_dates_.size() == times_.size()) {
    prefer(as_compact_dates_);
  }
  return std::move(times_);
}

}  // namespace shoal
