#include "shoal/io/events/event_samples.h"

#include <algorithm>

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
  if (is_ranking()) {
    return {{{"time", Field::Kind::times}, {"item", Field::Kind::ids}}, max_history + candidates, candidates};
  }
  return {{{"item", Field::Kind::ids},
           {"next_item", Field::Kind::ids},
           {"time", Field::Kind::times},
           {"next_time", Field::Kind::times}},
          max_history};
}

Index SampleRule::times_predicted(Index event, SplitMarks marks) const {
  const Index later = marks.validation - 1 - event;
  if (event == 0 || later < 0) {
    return 0;
  }
  if (stride == 0) {
    return later < max_history ? 1 : 0;
  }
  // Samples end a multiple of the stride before the last event.
  const Index ending_too_late = later < max_history ? 0 : (later - max_history) / stride + 1;
  return later / stride + 1 - ending_too_late;
}

EventSamples::EventSamples(const EventStore& store, const SampleRule& rule, Split split)
    : store_(store), rule_(rule), split_(split), stride_(split == Split::train ? rule.stride : rule.asked()) {
  number_samples([](Id /*user*/) { return true; });
}

Extent EventSamples::predicted_of(const EventStore::User& user) const {
  const Extent events = events_of(split_, user);
  // Retrieval has nothing to go by for a user's first event.
  return {std::min(std::max<Index>(events.begin, rule_.is_ranking() ? 0 : 1), events.end), events.end};
}

void EventSamples::number_samples(const std::function<bool(Id user)>& is_kept) {
  firsts_.assign(1, 0);
  firsts_.reserve(store_.users().size() + 1);
  for (const EventStore::User& user : store_.users()) {
    const Index predicted = is_kept(user.events.user) ? predicted_of(user).size() : 0;
    firsts_.push_back(firsts_.back() +
                      (stride_ > 0 ? ceil_div(predicted, stride_) : std::min<Index>(predicted, 1)));
  }
}

Sample EventSamples::operator[](Index sample) const {
  const auto next_first = std::ranges::upper_bound(firsts_, sample);
  const EventStore::User& user = store_.users()[next_first - firsts_.begin() - 1];
  const Extent predicted = predicted_of(user);
  const Index end = predicted.end - (*next_first - 1 - sample) * stride_;
  const Index asked = std::min(rule_.asked(), end - predicted.begin);
  const auto count = static_cast<std::int32_t>(std::min(end, rule_.max_history + asked));
  return {{user.events.user, user.events.first + end - count, count, user.events.owner},
          static_cast<std::int32_t>(asked),
          count - (rule_.is_ranking() ? 0 : 1)};
}

void EventSamples::keep_users(Index count, RandomKey key) {
  // No two users draw the same lot.
  std::vector<std::uint64_t> lots;
  for (const EventStore::User& user : store_.users()) {
    if (predicted_of(user).size() > 0) {
      lots.push_back(key.bits64(user.events.user));
    }
  }
  if (count < count_of(lots)) {
    std::ranges::nth_element(lots, lots.begin() + count);
    number_samples([&](Id user) { return key.bits64(user) < lots[count]; });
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

Events with_training_events(const Events& tested, Index asked, const Events& trained,
                            std::vector<std::int64_t>& words) {
  words.clear();
  const auto append = [&](const Events& events) {
    words.insert(words.end(), events.all_words().begin(), events.all_words().end());
  };
  Index next = 0;
  for (Index event = 0; event <= tested.count - asked; ++event) {
    for (; next < trained.count && trained.time(next) <= tested.time(event); ++next) {
      if (!share_an_event(trained.slice(next, 1), tested)) {
        append(trained.slice(next, 1));
      }
    }
    append(tested.slice(event, event < tested.count - asked ? 1 : asked));
  }
  return {words.data(), count_of(words) / tested.width, tested.width};
}

}  // namespace shoal
