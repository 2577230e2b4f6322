#pragma once

#include "shoal/framework/random.h"
#include "shoal/io/events/event_format.h"
#include "shoal/io/events/event_values.h"

namespace shoal {

// Puts records that fit in memory in order, user by user.
class EventSorter {
 public:
  // The format must outlive it.
  EventSorter(const EventLogFormat& format, RowReading reading);

  // The records hold all events of their users, who come in no particular order.
  void sort(std::span<const std::int64_t> records, const TakeUser& take);

 private:
  struct Key {
    Id user;
    std::int64_t seconds;
    std::uint64_t tie_breaker;
    std::int32_t nanoseconds;
    std::uint32_t record;
  };

  void place_keys(std::span<const std::int64_t> records);
  void hand_over(std::span<const Key> keys, const std::int64_t* records, const TakeUser& take);

  RandomKey ties_;
  RowReading reading_;
  EventValues values_;
  Index record_words_;
  bool keeps_places_;
  std::vector<Key> keys_;
  std::vector<std::uint32_t> ends_;  // Of each pile of keys.
  std::vector<std::int64_t> words_;
};

}  // namespace shoal
