#include "shoal/io/event_samples.h"

#include <algorithm>

namespace shoal {

BatchSchema EventSamples::schema(Index max_history) {
  return {{{"item", Field::Kind::ids},
           {"next_item", Field::Kind::ids},
           {"time", Field::Kind::times},
           {"next_time", Field::Kind::times}},
          max_history};
}

EventSamples::EventSamples(const EventLog& log, Index from_end, Index max_history) : log_(log) {
  for (std::size_t user = 0; user < log.users.size(); ++user) {
    const Index following = log.offsets[user + 1] - 1 - from_end;
    const Index length = std::min(max_history, following - log.offsets[user]);
    if (length > 0) {
      windows_.push_back({following - length, length});
    }
  }
}

SampleView EventSamples::view(Index sample) const {
  const Id* items = log_.items.data() + windows_[sample].first;
  const std::int64_t* times = log_.times.data() + windows_[sample].first;
  return {length(sample), {items, items + 1, times, times + 1}};
}

std::span<const Id> EventSamples::items(Index sample) const {
  return {log_.items.data() + windows_[sample].first, static_cast<std::size_t>(length(sample) + 1)};
}

EventLog with_earlier_events(const EventLog& later, const EventLog& earlier) {
  EventLog joined;
  joined.users = later.users;
  joined.warnings = later.warnings;
  const auto append = [&](const EventLog& log, Index event) {
    joined.items.push_back(log.items[event]);
    joined.times.push_back(log.times[event]);
  };
  for (std::size_t user = 0; user < later.users.size(); ++user) {
    const Index begin = later.offsets[user];
    const Index end = later.offsets[user + 1];
    const auto known = std::lower_bound(earlier.users.begin(), earlier.users.end(), later.users[user]);
    if (known != earlier.users.end() && *known == later.users[user]) {
      // An event that is in both logs is taken once.
      const auto repeats = [&](Index event) {
        for (Index other = begin; other < end && later.times[other] == earlier.times[event]; ++other) {
          if (later.items[other] == earlier.items[event]) {
            return true;
          }
        }
        return false;
      };
      const Index* range = &earlier.offsets[known - earlier.users.begin()];
      for (Index event = range[0]; event < range[1] && earlier.times[event] <= later.times[begin]; ++event) {
        if (!repeats(event)) {
          append(earlier, event);
        }
      }
    }
    for (Index event = begin; event < end; ++event) {
      append(later, event);
    }
    joined.offsets.push_back(count_of(joined.items));
  }
  return joined;
}

}  // namespace shoal
