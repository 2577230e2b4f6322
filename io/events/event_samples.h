// From the users of a log to the samples of each split.
#pragma once

#include "shoal/framework/extent.h"
#include "shoal/framework/random.h"
#include "shoal/io/events/event_store.h"

namespace shoal {

enum class Split : std::uint8_t { train, validation, test };

// docs/histories.md describes the job keys behind it.
struct SampleRule {
  Index max_history = 0;
  Index candidates = 0;  // Of a sample for ranking. 0 for retrieval, where token i predicts event i + 1.
  Index stride = 0;      // From the end of one training sample to the next. 0: only the latest.
  // A split begins at a time, or is a user's last events, or is empty.
  std::optional<std::int64_t> validation_from;
  std::optional<std::int64_t> test_from;
  bool holds_out_validation = false;
  bool holds_out_test = true;

  bool is_ranking() const { return candidates > 0; }
  // How many events an evaluated sample predicts, at the most.
  Index asked() const { return is_ranking() ? candidates : 1; }
  bool has_validation() const { return holds_out_validation || validation_from; }
  SplitMarks marks_of(const Events& events) const;
  // In retrieval: how many of the user's training samples have the event as a target.
  Index times_predicted(Index event, SplitMarks marks) const;

  // For retrieval: item, next_item, time and next_time. For ranking: time and item.
  BatchSchema schema() const;
};

// A history, and the events that follow it.
struct Sample {
  EventRange events;
  std::int32_t asked = 0;   // So many of the last ones.
  std::int32_t length = 0;  // In tokens.
};

// In the order of their users, and then oldest first. Every rank can name them all, but has not their events.
// A sample follows from its number, so memory grows only with the users.
class EventSamples {
 public:
  // The store must outlive them.
  EventSamples(const EventStore& store, const SampleRule& rule, Split split);

  // Keeps the samples of so many users, whom only the key and their ids choose.
  void keep_users(Index count, RandomKey key);

  Index size() const { return firsts_.back(); }
  Sample operator[](Index sample) const;
  const EventStore& store() const { return store_; }

 private:
  Extent predicted_of(const EventStore::User& user) const;
  void number_samples(const std::function<bool(Id user)>& is_kept);

  const EventStore& store_;
  SampleRule rule_;
  Split split_;
  Index stride_;
  std::vector<Index> firsts_;  // The first sample of each user of the store, and then the count.
};

// Whether any event of `some` has the item and the time of one of `others`.
bool share_an_event(const Events& some, const Events& others);

// A test log's events, merged by time with the training events that it lacks, up to the first of its `asked`
// last ones. They lie in `words`.
Events with_training_events(const Events& tested, Index asked, const Events& trained,
                            std::vector<std::int64_t>& words);

}  // namespace shoal
