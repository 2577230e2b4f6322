#include "shoal/io/event_log.h"

#include <xxhash.h>

#include <algorithm>
#include <numeric>
#include <span>
#include <tuple>

#include "shoal/framework/random.h"
#include "shoal/io/event_rows.h"
#include "shoal/io/file_patterns.h"

namespace shoal {
namespace {

struct Event {
  Timestamp time;
  std::uint64_t tie_breaker;
  Id item;
};

bool comes_before(const Event& a, const Event& b) {
  if (a.time.seconds != b.time.seconds) {
    return a.time.seconds < b.time.seconds;
  }
  return std::tie(a.time.nanoseconds, a.tie_breaker, a.item) <
         std::tie(b.time.nanoseconds, b.tie_breaker, b.item);
}

std::vector<Id> ascending(std::vector<Id> ids) {
  std::ranges::sort(ids);
  return ids;
}

// A counting sort by user, which keeps each user's events in file order. Returns each event's nanoseconds.
std::vector<std::int32_t> group_by_user(const EventRows& rows, EventLog& log) {
  log.users = ascending(rows.users.ids());
  std::vector<Index> counts(log.users.size());
  for (const EventRows::Pair pair : rows.pairs) {
    ++counts[pair.user];
  }
  std::vector<Index> places;
  log.offsets.assign(log.users.size() + 1, 0);
  for (const Id user : rows.users.ids()) {
    const Index place = std::ranges::lower_bound(log.users, user) - log.users.begin();
    log.offsets[place + 1] = counts[places.size()];
    places.push_back(place);
  }
  std::partial_sum(log.offsets.begin(), log.offsets.end(), log.offsets.begin());

  log.items.resize(rows.pairs.size());
  log.times.resize(rows.pairs.size());
  std::vector<std::int32_t> nanoseconds(rows.pairs.size());
  std::vector<Index> next_free = log.offsets;
  auto time = rows.times.begin();
  for (const EventRows::Pair pair : rows.pairs) {
    const Index event = next_free[places[pair.user]]++;
    log.items[event] = rows.items.ids()[pair.item];
    log.times[event] = time->seconds;
    nanoseconds[event] = time->nanoseconds;
    ++time;
  }
  return nanoseconds;
}

void order_by_time(EventLog& log, std::span<const std::int32_t> nanoseconds, const EventLogFormat& format) {
  const RandomKey ties_key = RandomKey(format.seed).with("ties");
  std::vector<Event> events;
  for (Index user = 0; user < count_of(log.users); ++user) {
    const RandomKey user_key = ties_key.with(log.users[user]);
    events.clear();
    for (Index i = log.offsets[user]; i < log.offsets[user + 1]; ++i) {
      const std::uint64_t tie_breaker =
          format.ties == Ties::shuffle ? user_key.with(log.items[i]).bits64(log.times[i]) : events.size();
      events.push_back({{log.times[i], nanoseconds[i]}, tie_breaker, log.items[i]});
    }
    std::ranges::sort(events, [](const Event& a, const Event& b) { return comes_before(a, b); });
    std::ranges::transform(events, log.items.begin() + log.offsets[user], &Event::item);
    std::ranges::transform(events, log.times.begin() + log.offsets[user],
                           [](const Event& event) { return event.time.seconds; });
  }
}

std::uint64_t fingerprint_of(const EventLog& log) {
  std::uint64_t hash = 0;
  for (const std::vector<std::int64_t>* values : {&log.users, &log.offsets, &log.items, &log.times}) {
    hash = XXH3_64bits_withSeed(values->data(), std::span(*values).size_bytes(), hash);
  }
  return hash;
}

}  // namespace

EventLog read_event_log(const std::vector<std::string>& patterns, const EventLogFormat& format) {
  EventRows rows = read_event_rows(expand_file_patterns(patterns), format);
  EventLog log;
  const std::vector<std::int32_t> nanoseconds = group_by_user(rows, log);
  order_by_time(log, nanoseconds, format);
  log.catalogue = ascending(rows.items.ids());
  for (std::size_t number = 0; number < rows.items.ids().size(); ++number) {
    if (!rows.items.text(number).empty()) {
      log.item_names.emplace(rows.items.ids()[number], rows.items.text(number));
    }
  }
  log.fingerprint = fingerprint_of(log);
  log.warnings = std::move(rows.warnings);
  return log;
}

}  // namespace shoal
