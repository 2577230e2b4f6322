#include "shoal/io/events/event_samples.h"

#include <algorithm>

#include "shoal/framework/extent.h"

namespace shoal {
namespace {

Extent events_of(Split split, const EventStore::User& user) {
  if (split == Split::train) {
    return {0, user.marks.validation};
  }
  return split == Split::validation ? Extent{user.marks.validation, user.marks.test}
                                    : Extent{user.marks.test, user.events.count};
}

}  // namespace

SplitMarks SampleRule::marks_of(const Events& events) const {
  const auto begin_of = [&](std::optional<std::int64_t> from, bool holds_out, Index end) {
    if (from) {
      return std::min(events.before(*from), end);
    }
    return holds_out ? std::max<Index>(end - asked(), 0) : end;
  };
  const Index test = begin_of(test_from, holds_out_test, events.count);
  const Index validation = begin_of(validation_from, holds_out_validation, test);
  return {static_cast<std::int32_t>(validation), static_cast<std::int32_t>(test)};
}

BatchSchema SampleRule::schema() const {
  if (ranks()) {
    return {{{"time", Field::Kind::times}, {"item", Field::Kind::ids}}, max_history + candidates, candidates};
  }
  return {{{"item", Field::Kind::ids},
           {"next_item", Field::Kind::ids},
           {"time", Field::Kind::times},
           {"next_time", Field::Kind::times}},
          max_history};
}

EventSamples::EventSamples(const EventStore& store, const SampleRule& rule, Split split)
    : store_(store), ranks_(rule.ranks()) {
  const Index stride = split == Split::train ? rule.stride : rule.asked();
  for (const EventStore::User& user : store.users()) {
    Extent predicted = events_of(split, user);
    // Retrieval has nothing to go by for a user's first event.
    predicted.begin = std::max<Index>(predicted.begin, ranks_ ? 0 : 1);
    const Index earlier_samples = size();
    for (Index end = predicted.end; end > predicted.begin; end = stride > 0 ? end - stride : 0) {
      const Index asked = std::min(rule.asked(), end - predicted.begin);
      const Index count = std::min(end, rule.max_history + asked);
      const EventRange events{user.events.user, user.events.first + end - count,
                              static_cast<std::int32_t>(count), user.events.owner};
      samples_.push_back({events, static_cast<std::int32_t>(asked)});
    }
    std::reverse(samples_.begin() + earlier_samples, samples_.end());
  }
  samples_.shrink_to_fit();
}

void EventSamples::keep_users(Index count, RandomKey key) {
  // No two users draw the same lot.
  const auto lot_of = [&](const Sample& sample) {
    return key.bits64(sample.events.user);
  };
  std::vector<std::uint64_t> lots;
  for (const Sample& sample : samples_) {
    if (lots.empty() || lots.back() != lot_of(sample)) {
      lots.push_back(lot_of(sample));
    }
  }
  if (count < count_of(lots)) {
    std::ranges::nth_element(lots, lots.begin() + count);
    std::erase_if(samples_, [&](const Sample& sample) { return lot_of(sample) >= lots[count]; });
    samples_.shrink_to_fit();
  }
}

bool share_an_event(const Events& some, const Events& others) {
  for (Index event = 0; event < some.count; ++event) {
    const std::int64_t time = some.time(event);
    for (Index other = others.before(time); other < others.count && others.time(other) == time; ++other) {
      if (others.item(other) == some.item(event)) {
        return true;
      }
    }
  }
  return false;
}

Events with_earlier_events(const Events& later, const Events& earlier, std::vector<std::int64_t>& words) {
  words.clear();
  const auto append = [&](const Events& events) {
    words.insert(words.end(), events.all_words().begin(), events.all_words().end());
  };
  for (Index event = 0; event < earlier.count && earlier.time(event) <= later.time(0); ++event) {
    if (!share_an_event(earlier.slice(event, 1), later)) {
      append(earlier.slice(event, 1));
    }
  }
  append(later);
  return {words.data(), count_of(words) / later.width, later.width};
}

}  // namespace shoal
