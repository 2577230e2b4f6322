// A whole event log in memory, to give to the code under test or to take from it.
#pragma once

#include <algorithm>

#include "shoal/comm/lists.h"
#include "shoal/io/events/catalogue.h"
#include "shoal/io/events/event_log.h"
#include "shoal/io/events/event_store.h"
#include "shoal/io/events/event_values.h"

namespace shoal::testing {

struct EventLog {
  std::vector<Id> users;
  std::vector<Index> offsets{0};
  std::vector<Id> items;
  std::vector<std::int64_t> times;
  std::vector<Id> catalogue;
  // Of one that was read.
  std::vector<std::int64_t> values;
  std::uint64_t fingerprint = 0;
  ItemNames item_names;
  std::vector<std::string> warnings;
  Index spilled_bytes = 0;

  // Ranks take turns at the users.
  void hand_over(const Communicator& ranks, const TakeUser& take) const {
    for (Index user = ranks.rank(); user < count_of(users); user += ranks.size()) {
      std::vector<std::int64_t> words;
      for (Index event = offsets[user]; event < offsets[user + 1]; ++event) {
        words.insert(words.end(), {items[event], times[event]});
      }
      take(users[user], {words.data(), offsets[user + 1] - offsets[user]});
    }
  }
};

// Collective. The events go through a store, and end on the last rank.
inline EventLog read_whole_log(Communicator& ranks, const std::vector<std::string>& patterns,
                               const EventLogFormat& format, const EventMemory& memory) {
  const Index width = Events::kLeastWidth + EventValues(format.features).words();
  EventStore store(ranks, memory.cache, memory.eighth(), width);
  ItemCounter items;
  const LogSummary summary =
      read_event_log(ranks, patterns, format, memory, [&](Id user, const Events& events) {
        store.add_user(user, events, {});
        for (Index event = 0; event < events.count; ++event) {
          items.add(events.item(event), 1);
        }
      });
  store.seal();
  EventLog log{.catalogue = std::move(items).finish(ranks).items,
               .fingerprint = store.fingerprint(),
               .item_names = summary.item_names,
               .warnings = summary.warnings,
               .spilled_bytes = summary.spilled_bytes};
  std::vector<EventRange> ranges;
  for (const EventStore::User& user : store.users()) {
    log.users.push_back(user.events.user);
    ranges.push_back(user.events);
  }
  std::vector<std::int64_t> words;
  for (const Events& events : store.fetch(ranges, std::vector<int>(ranges.size(), ranks.size() - 1), words)) {
    for (Index event = 0; event < events.count; ++event) {
      log.items.push_back(events.item(event));
      log.times.push_back(events.time(event));
      log.values.insert(log.values.end(), events.values(event),
                        events.values(event) + width - Events::kLeastWidth);
    }
    log.offsets.push_back(count_of(log.items));
  }
  return log;
}

inline EventLog read_whole_log(const std::vector<std::string>& patterns, const EventLogFormat& format) {
  DataCache cache("");
  return read_whole_log(*make_solo_communicator(), patterns, format, {cache});
}

}  // namespace shoal::testing
