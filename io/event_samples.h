// From an event log to the samples of next-item prediction, by leaving out each user's last events.
#pragma once

#include <optional>

#include "shoal/framework/batch_builder.h"
#include "shoal/io/event_log.h"

namespace shoal {

class EventFeatures;

// At most one sample for each user: a history, and the event that follows it. Token i of a sample is event
// i, and predicts event i + 1.
class EventSamples {
 public:
  // The fields are item, next_item, time and next_time.
  static BatchSchema schema(Index max_history);

  // Each user's following event is the one `from_end` before their last, and its history is up to
  // `max_history` events before it. A user with none is left out. The log, and the side features
  // if there are any, must outlive the samples.
  EventSamples(const EventLog& log, Index from_end, Index max_history,
               const EventFeatures* features = nullptr);

  Index size() const { return count_of(windows_); }
  Index length(Index sample) const { return windows_[sample].length; }
  Id user(Index sample) const { return windows_[sample].user; }
  SampleView view(Index sample) const;
  const EventFeatures* features() const { return features_; }

  // The history and then the following item.
  std::span<const Id> items(Index sample) const;

 private:
  struct Window {
    Index first;
    Index length;
    Id user;
  };

  const EventLog& log_;
  const EventFeatures* features_;
  std::vector<Window> windows_;
};

// How many users of `test` have their last event in `train` too.
Index count_last_events_in(const EventLog& test, const EventLog& train);

// The users of `later`, each with their events of `earlier` that precede those of `later`, and then those.
EventLog with_earlier_events(const EventLog& later, const EventLog& earlier);

}  // namespace shoal
