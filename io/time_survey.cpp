#include "shoal/io/time_survey.h"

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

void TimeSurvey::add(std::string_view cell, const ParsedTime& parsed, const Locator& where) {
  const bool order_is_open = parsed.other_reading && parsed.form == TimeForm::month_first;
  all_are_compact_dates_ = all_are_compact_dates_ && parsed.other_reading && !order_is_open;
  all_are_spreadsheet_days_ = all_are_spreadsheet_days_ && is_spreadsheet_day(parsed.time);
  FirstCell& example = order_is_open ? first_open_order_ : first_[static_cast<std::size_t>(parsed.form)];
  example.offer(cell, where);
}

void TimeSurvey::merge(const TimeSurvey& later) {
  all_are_compact_dates_ = all_are_compact_dates_ && later.all_are_compact_dates_;
  all_are_spreadsheet_days_ = all_are_spreadsheet_days_ && later.all_are_spreadsheet_days_;
  first_open_order_.merge(later.first_open_order_);
  for (std::size_t form = 0; form < first_.size(); ++form) {
    first_[form].merge(later.first_[form]);
  }
}

void TimeSurvey::pack_into(std::string& packed) const {
  pack(packed, all_are_compact_dates_ ? 1 : 0);
  pack(packed, all_are_spreadsheet_days_ ? 1 : 0);
  first_open_order_.pack_into(packed);
  for (const FirstCell& example : first_) {
    example.pack_into(packed);
  }
}

void TimeSurvey::unpack_from(std::string_view& packed) {
  all_are_compact_dates_ = unpack_number(packed) != 0;
  all_are_spreadsheet_days_ = unpack_number(packed) != 0;
  first_open_order_.unpack_from(packed);
  for (FirstCell& example : first_) {
    example.unpack_from(packed);
  }
}

void TimeSurvey::refuse_mix(TimeForm one, TimeForm other, std::string_view fix) const {
  const FirstCell& odd = first(one);
  const FirstCell& usual = first(other);
  if (odd && usual) {
    refuse("{}: the time {} does not go with {} in {}; {}", odd.where, odd.cell, usual.cell, usual.where,
           fix);
  }
}

std::optional<bool> TimeSurvey::shown_day_first() const {
  const auto day_first = static_cast<bool>(first(TimeForm::day_first));
  return day_first || first(TimeForm::month_first) ? std::optional(day_first) : std::nullopt;
}

void TimeSurvey::presume(bool day_first, const FirstCell& source) {
  if (first_open_order_ && !shown_day_first()) {
    first_[static_cast<std::size_t>(day_first ? TimeForm::day_first : TimeForm::month_first)] = source;
  }
}

TimeReading TimeSurvey::settle() const {
  constexpr std::string_view kYearFirst = "write dates with the year first, as in 2024-01-31";
  refuse_mix(TimeForm::day_first, TimeForm::month_first, kYearFirst);
  for (const TimeForm form :
       {TimeForm::finer_unit, TimeForm::date, TimeForm::month_first, TimeForm::day_first}) {
    refuse_mix(TimeForm::small_number, form, "write all times in one form and unit");
  }
  if (first_open_order_ && !first(TimeForm::day_first) && !first(TimeForm::month_first)) {
    refuse("{}: the date {} may have the day or the month first, and no other row tells; {}",
           first_open_order_.where, first_open_order_.cell, kYearFirst);
  }

  if (first(TimeForm::small_number) && all_are_spreadsheet_days_) {
    refuse(
        "{}: {} and all other times look like a spreadsheet's day numbers; export them as dates or, if they "
        "are seconds, count them from 0 or from 1970",
        first(TimeForm::small_number).where, first(TimeForm::small_number).cell);
  }

  const bool has_numbers = first(TimeForm::small_number) || first(TimeForm::seconds);
  return {static_cast<bool>(first(TimeForm::day_first)), has_numbers && all_are_compact_dates_};
}

}  // namespace shoal
