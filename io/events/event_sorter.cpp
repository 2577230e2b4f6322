#include "shoal/io/events/event_sorter.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <tuple>

#include "shoal/framework/error.h"
#include "shoal/io/events/raw_event.h"

namespace shoal {

EventSorter::EventSorter(const EventLogFormat& format, RowReading reading)
    : ties_(RandomKey(format.seed).with("ties")),
      reading_(std::move(reading)),
      values_(format.features),
      record_words_(RawEvent::kWords + values_.words()),
      keeps_places_(format.keeps_places) {}

// A counting sort into piles that seldom hold more than one user.
void EventSorter::place_keys(std::span<const std::int64_t> records) {
  const Index count = count_of(records) / record_words_;
  require(count <= std::numeric_limits<std::int32_t>::max(), "a user has more than the limit of 2^31 events");
  const Index piles = count / 8 + 1;
  const RandomKey hash = RandomKey(0).with("piles");
  ends_.assign(piles, 0);
  for (Index record = 0; record < count; ++record) {
    ++ends_[hash.below(RawEvent::user_of(&records[record * record_words_]), piles)];
  }
  std::exclusive_scan(ends_.begin(), ends_.end(), ends_.begin(), 0U);
  keys_.resize(count);
  for (Index record = 0; record < count; ++record) {
    const RawEvent event = RawEvent::of(&records[record * record_words_]);
    const Timestamp time = event.time.as(reading_.times);
    const std::uint64_t tie_breaker = event.keeps_place != 0
                                          ? std::uint64_t{event.place}
                                          : ties_.with(event.user).with(event.item).bits64(time.seconds);
    keys_[ends_[hash.below(event.user, piles)]++] = {event.user, time.seconds, tie_breaker, time.nanoseconds,
                                                     static_cast<std::uint32_t>(record)};
  }
}

void EventSorter::hand_over(std::span<const Key> keys, const std::int64_t* records, const TakeUser& take) {
  const Index width = Events::kLeastWidth + values_.words() + (keeps_places_ ? 1 : 0);
  words_.resize(keys.size() * width);
  std::int64_t* words = words_.data();
  for (const Key& key : keys) {
    const std::int64_t* record = records + key.record * record_words_;
    words[0] = RawEvent::of(record).item;
    words[1] = key.seconds;
    if (width > Events::kLeastWidth) {
      std::copy_n(record + RawEvent::kWords, values_.words(), words + Events::kLeastWidth);
      values_.settle(reading_, words + Events::kLeastWidth);
    }
    if (keeps_places_) {
      words[width - 1] = static_cast<Index>(RawEvent::of(record).place);
    }
    words += width;
  }
  take(keys.front().user, {words_.data(), count_of(keys), width});
}

void EventSorter::sort(std::span<const std::int64_t> records, const TakeUser& take) {
  place_keys(records);
  const auto last_resort = [&](const Key& key) {
    const RawEvent event = RawEvent::of(&records[key.record * record_words_]);
    return std::tuple(key.nanoseconds, key.tie_breaker, event.item, std::uint64_t{event.place});
  };
  const auto comes_before = [&](const Key& a, const Key& b) {
    if (a.user != b.user) {
      return a.user < b.user;
    }
    return a.seconds != b.seconds ? a.seconds < b.seconds : last_resort(a) < last_resort(b);
  };
  auto first = keys_.begin();
  for (const std::uint32_t pile_end : ends_) {
    const auto end = keys_.begin() + pile_end;
    std::sort(first, end, comes_before);
    while (first != end) {
      const auto next = std::find_if(first, end, [&](const Key& key) { return key.user != first->user; });
      hand_over({first, next}, records.data(), take);
      first = next;
    }
  }
}

}  // namespace shoal
