#pragma once

#include "shoal/engine/context.h"
#include "shoal/engine/job.h"
#include "shoal/io/event_samples.h"
#include "shoal/io/side/event_features.h"

namespace shoal {

// A job's events, split into samples. Every rank holds all of it.
class Dataset {
 public:
  // Reads the job's files. `saved` has the moments of a run that is evaluated or goes on.
  explicit Dataset(const Job& job, const RowFinisher::MomentsOf& saved = {});
  Dataset(const Job::Data& settings, EventLog events, std::optional<EventLog> test_events = {},
          const RowFinisher::MomentsOf& saved = {});
  Dataset(const Dataset&) = delete;
  Dataset& operator=(const Dataset&) = delete;
  ~Dataset() = default;

  const EventLog& events() const { return events_; }
  // Null if the job has no side features.
  const EventFeatures* features() const { return features_.get(); }
  const EventSamples& train() const { return train_; }
  const std::optional<EventSamples>& validation() const { return validation_; }
  const EventSamples& test() const { return test_; }
  // About what the files held.
  std::vector<std::string> warnings() const;
  // Of all that training sees.
  std::uint64_t fingerprint() const;

 private:
  EventLog events_;
  std::optional<EventLog> test_events_;
  std::unique_ptr<const EventFeatures> features_;
  EventSamples train_;
  std::optional<EventSamples> validation_;
  EventSamples test_;
};

// Puts this rank's share of each global batch on its device.
class BatchFeeder {
 public:
  // A GPU's batches are padded to a few capacities; `always_pad` does that to a CPU's too.
  BatchFeeder(Context& context, const BatchSchema& schema, bool always_pad = false, Index micro_batches = 1);

  // This rank's places in a global batch of this size, which is one micro-batch.
  Extent share(Index batch_size) const { return shard_extent(batch_size, group_->size(), group_->rank()); }

  // The batch is valid until the second call after this one.
  const Batch& feed(const EventSamples& samples, std::span<const Index> global_batch, Index step);

 private:
  Group* group_;
  Index micro_batches_;
  BatchBuilder builder_;
  std::vector<SampleView> views_;
  TokenIds token_ids_;
  RowBlock features_;
};

}  // namespace shoal
