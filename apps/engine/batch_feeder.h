#pragma once

#include "shoal/engine/context.h"
#include "shoal/engine/event_packer.h"
#include "shoal/io/events/event_samples.h"

namespace shoal {

// Deals each global batch of a log's samples to the ranks by their cost, and puts this rank's on its device.
class BatchFeeder {
 public:
  // A GPU's batches are padded to a few capacities; `always_pad` does that to a CPU's too. The graph and the
  // optional features must outlive it.
  BatchFeeder(Context& context, const Graph& graph, const EventFeatures* features, Index micro_batches = 1,
              bool always_pad = false);

  // Collective. The batch is valid until the second call after this one.
  const Batch& feed(const EventSamples& samples, std::span<const Index> global_batch, Index step);

  // Of the latest batch: how it was dealt, and the events of each of this rank's samples.
  const BatchShare& share() const { return share_; }
  const std::vector<Events>& events() const { return events_; }

 private:
  double cost_of(Index tokens, Index candidates) const;
  void fetch(const EventStore& store, std::span<const Sample> global_batch);
  void draw_targets(std::span<const Sample> global_batch, Index step);

  Communicator& ranks_;  // Along the data axis.
  const Replicas& replicas_;
  const Graph& graph_;
  Index micro_batches_;
  EventPacker packer_;

  BatchShare share_{0};
  std::vector<std::int64_t> words_;
  // For each of this rank's samples.
  std::vector<Index> places_;
  std::vector<Sample> samples_;
  std::vector<Events> events_;

  std::vector<Id> drawn_targets_;
};

}  // namespace shoal
