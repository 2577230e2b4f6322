#include "shoal/io/event_samples.h"

#include <algorithm>

namespace shoal {
namespace {

// The range of a user's events, which is empty if the log has none.
std::pair<Index, Index> events_of(const EventLog& log, Id user) {
  const auto [first, last] = std::equal_range(log.users.begin(), log.users.end(), user);
  return {log.offsets[first - log.users.begin()], log.offsets[last - log.users.begin()]};
}

bool has_event(const EventLog& log, Id user, Id item, std::int64_t time) {
  const auto [begin, end] = events_of(log, user);
  const auto [first, last] = std::equal_range(log.times.begin() + begin, log.times.begin() + end, time);
  const auto items = log.items.begin() + (first - log.times.begin());
  return std::count(items, items + (last - first), item) > 0;
}

}  // namespace

BatchSchema EventSamples::schema(Index max_history) {
  return {{{"item", Field::Kind::ids},
           {"next_item", Field::Kind::ids},
           {"time", Field::Kind::times},
           {"next_time", Field::Kind::times}},
          max_history};
}

EventSamples::EventSamples(const EventLog& log, Index from_end, Index max_history,
                           const EventFeatures* features)
    : log_(log), features_(features) {
  for (std::size_t user = 0; user < log.users.size(); ++user) {
    const Index following = log.offsets[user + 1] - 1 - from_end;
    const Index length = std::min(max_history, following - log.offsets[user]);
    if (length > 0) {
      windows_.push_back({following - length, length, log.users[user]});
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

Index count_last_events_in(const EventLog& test, const EventLog& train) {
  Index count = 0;
  for (std::size_t user = 0; user < test.users.size(); ++user) {
    const Index last = test.offsets[user + 1] - 1;
    count += has_event(train, test.users[user], test.items[last], test.times[last]) ? 1 : 0;
  }
  return count;
}

EventLog with_earlier_events(const EventLog& later, const EventLog& earlier) {
  EventLog joined;
  joined.users = later.users;
  joined.catalogue = later.catalogue;
  joined.warnings = later.warnings;
  const auto append = [&](const EventLog& log, Index event) {
    joined.items.push_back(log.items[event]);
    joined.times.push_back(log.times[event]);
  };
  for (std::size_t user = 0; user < later.users.size(); ++user) {
    const Index begin = later.offsets[user];
    const Index end = later.offsets[user + 1];
    const auto [first, last] = events_of(earlier, later.users[user]);
    for (Index event = first; event < last && earlier.times[event] <= later.times[begin]; ++event) {
      // An event that is in both logs is taken once.
      if (!has_event(later, later.users[user], earlier.items[event], earlier.times[event])) {
        append(earlier, event);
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
