// An event between its file and its place among its user's.
#pragma once

#include <cstring>

#include "shoal/io/time_survey.h"

namespace shoal {

// A time of which only the whole log can tell how it is meant.
class UnsettledTime {
 public:
  UnsettledTime() = default;
  explicit UnsettledTime(const ParsedTime& parsed)
      : seconds_(parsed.time.seconds), nanoseconds_(static_cast<std::uint32_t>(parsed.time.nanoseconds)) {
    if (parsed.other_reading) {
      may_be_day_first_ = parsed.form == TimeForm::month_first;
      may_be_compact_date_ = parsed.form != TimeForm::month_first;
      hours_ = static_cast<std::int32_t>((parsed.other_reading->seconds - origin_of_hours()) / kHour);
    }
  }

  Timestamp as(const TimeReading& reading) const {
    const bool takes_other =
        (may_be_day_first_ != 0 && reading.day_first) || (may_be_compact_date_ != 0 && reading.compact_dates);
    return {takes_other ? origin_of_hours() + hours_ * kHour : seconds_,
            static_cast<std::int32_t>(nanoseconds_)};
  }

 private:
  static constexpr std::int64_t kHour = 3600;

  // Swapping day and month keeps the time of day, and a compact date that could be seconds is a whole hour.
  std::int64_t origin_of_hours() const { return may_be_day_first_ != 0 ? seconds_ : 0; }

  std::int64_t seconds_ = 0;
  std::uint32_t nanoseconds_ : 30 = 0;
  std::uint32_t may_be_day_first_ : 1 = 0;
  std::uint32_t may_be_compact_date_ : 1 = 0;
  std::int32_t hours_ = 0;  // To the other reading.
};

// The first words of a record. Those of its values follow.
struct RawEvent {
  static constexpr Index kWords = 5;

  Id user = 0;
  Id item = 0;
  UnsettledTime time;
  std::uint64_t place : 63 = 0;       // Rises through the log's files.
  std::uint64_t keeps_place : 1 = 0;  // Among events of its time.

  static Id user_of(const std::int64_t* record) { return record[0]; }

  static RawEvent of(const std::int64_t* record) {
    RawEvent event;
    std::memcpy(static_cast<void*>(&event), record, sizeof(event));
    return event;
  }

  void write_to(std::int64_t* record) const { std::memcpy(record, this, sizeof(*this)); }
};

static_assert(sizeof(RawEvent) == RawEvent::kWords * sizeof(std::int64_t));

}  // namespace shoal
