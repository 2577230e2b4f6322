// From the users of a log to the samples of each split.
#pragma once

#include "shoal/framework/random.h"
#include "shoal/io/events/event_store.h"

namespace shoal {

enum class Split : std::uint8_t { train, validation, test };

// docs/data.md describes the job keys behind it.
struct SampleRule {
  Index max_history = 0;
  Index candidates = 0;  // Of a sample for ranking. 0 for retrieval, where token i predicts event i + 1.
  Index stride = 0;      // From the end of one training sample to the next. 0: only the latest.
  // A split begins at a time, or is a user's last events, or is empty.
  std::optional<std::int64_t> validation_from;
  std::optional<std::int64_t> test_from;
  bool holds_out_validation = false;
  bool holds_out_test = true;

  bool ranks() const { return candidates > 0; }
  // How many events an evaluated sample predicts, at the most.
  Index asked() const { return ranks() ? candidates : 1; }
  bool has_validation() const { return holds_out_validation || validation_from; }
  SplitMarks marks_of(const Events& events) const;

  // For retrieval: item, next_item, time and next_time. For ranking: time and item.
  BatchSchema schema() const;
};

// A history, and the events that follow it.
struct Sample {
  EventRange events;
  std::int32_t asked = 0;  // So many of the last ones.
};

// In the order of their users, and then oldest first. Every rank has the whole list, but not its events.
class EventSamples {
 public:
  // The store must outlive them.
  EventSamples(const EventStore& store, const SampleRule& rule, Split split);

  // Keeps the samples of so many users, whom only the key and their ids choose.
  void keep_users(Index count, RandomKey key);

  Index size() const { return count_of(samples_); }
  const Sample& operator[](Index sample) const { return samples_[sample]; }
  // In tokens.
  Index length(Index sample) const { return samples_[sample].events.count - (ranks_ ? 0 : 1); }
  const EventStore& store() const { return store_; }

 private:
  const EventStore& store_;
  bool ranks_;
  std::vector<Sample> samples_;
};

// Whether any event of `some` has the item and the time of one of `others`.
bool share_an_event(const Events& some, const Events& others);

// The events of `earlier` that precede those of `later` and are not among them, and then those. They lie in
// `words`.
Events with_earlier_events(const Events& later, const Events& earlier, std::vector<std::int64_t>& words);

}  // namespace shoal
