#pragma once

#include "shoal/engine/job.h"
#include "shoal/io/events/catalogue.h"
#include "shoal/io/events/event_log.h"
#include "shoal/io/side/event_features.h"

namespace shoal {

// Collective. Hands over each user of a log on one rank, as `read_event_log` does.
using EventSource = std::function<LogSummary(const EventMemory&, const TakeUser&)>;

// A job's events, split into samples. Each rank keeps the events of some users.
class Dataset {
 public:
  // Both are collective. The first reads the job's files. `saved` has the moments of a run that is evaluated
  // or goes on.
  Dataset(Communicator& ranks, const Job& job, const RowFinisher::MomentsOf& saved = {});
  Dataset(Communicator& ranks, const Job& job, const EventSource& train, const EventSource& test = {},
          const RowFinisher::MomentsOf& saved = {});
  Dataset(const Dataset&) = delete;
  Dataset& operator=(const Dataset&) = delete;
  ~Dataset() = default;

  // These three are of the training log.
  const EventStore& events() const { return events_; }
  const LogSummary& summary() const { return summary_; }
  const Catalogue& catalogue() const { return catalogue_; }
  // Null if the job has no further columns.
  const EventFeatures* features() const { return features_.get(); }
  const EventSamples& train() const { return *train_; }
  const EventSamples* validation() const { return validation_.get(); }
  const EventSamples& test() const { return *test_; }
  // About what the files held.
  const std::vector<std::string>& warnings() const { return warnings_; }
  // Of all that training sees, given one of the fingerprints of `events`.
  std::uint64_t fingerprint(std::uint64_t of_events) const;

 private:
  void take_training_log(const EventSource& source, const EventMemory& memory);
  // Returns its items, if side files may lack some.
  std::vector<Id> take_test_log(const EventSource& source, const EventMemory& memory);
  void warn_of_sides(const std::vector<Id>& test_items);
  void make_samples(const Job& job);

  Communicator& ranks_;
  SampleRule rule_;
  DataCache cache_;
  EventStore events_;
  std::unique_ptr<EventStore> test_events_;
  LogSummary summary_;
  Catalogue catalogue_;
  std::unique_ptr<const EventFeatures> features_;
  std::unique_ptr<EventSamples> train_, validation_, test_;
  std::vector<std::string> warnings_;
};

}  // namespace shoal
