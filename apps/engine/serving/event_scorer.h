#pragma once

#include "shoal/engine/event_packer.h"
#include "shoal/engine/serving/served_graph.h"
#include "shoal/engine/serving/top_items.h"

namespace shoal {

// Scores users of an event log, some at a time.
class EventScorer {
 public:
  static constexpr Index kMostCandidates = Index{1} << 16;  // Of one user.

  // All must outlive it. The features are optional.
  EventScorer(Context& context, const Program& program, const ServedModel& model,
              const EventFeatures* features);

  // Queues a history, as of `time`, and in ranking the `candidates` last of the events with it. However many
  // those are, the history is encoded once.
  void add(Id user, const Events& events, Index candidates, std::int64_t time);
  Index queued_users() const { return count_of(samples_); }
  Index queued_events() const {
    return samples_.empty() ? 0 : count_of(words_) / samples_.front().events.width;
  }

  // Each takes the queue. The outputs of each candidate, or of each user in retrieval.
  std::vector<float> score();
  // For each user. Items of their histories are left out, if the job says so.
  TopItems::Lists retrieve(Index count);

  // About the first batch.
  const std::optional<std::vector<std::string>>& warnings() const { return warnings_; }
  const std::vector<Index>& output_widths() const { return graph_.output_widths(); }

 private:
  Tensor run();

  const Program& program_;
  const ServedModel& model_;
  const EventFeatures* features_;
  ServedGraph graph_;
  std::optional<EventPacker> packer_;
  Index spare_candidates_ = 0;
  TopItems top_;
  std::vector<std::int64_t> words_;
  std::vector<TokenRun> samples_;
  TopItems::Exclusions seen_;
  std::optional<std::vector<std::string>> warnings_;
};

// Null if the program reads no further columns.
std::unique_ptr<EventFeatures> features_of(const Program& program, const Description& description);

}  // namespace shoal
