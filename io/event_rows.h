// The events of a log's files, in the order of their rows.
#pragma once

#include <deque>
#include <string>
#include <vector>

#include "shoal/io/event_log.h"
#include "shoal/io/ids.h"
#include "shoal/io/timestamp.h"

namespace shoal {

struct EventRows {
  struct Pair {
    std::uint32_t user;  // A number in `users`.
    std::uint32_t item;  // A number in `items`.
  };

  IdDictionary users;
  IdDictionary items;
  std::deque<Pair> pairs;  // Deques grow without copying what they hold.
  std::deque<Timestamp> times;
  std::vector<std::string> warnings;
};

// At least one event, or an InputError.
EventRows read_event_rows(const std::vector<std::string>& files, const EventLogFormat& format);

}  // namespace shoal
