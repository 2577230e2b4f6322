#pragma once

#include "shoal/framework/batch_builder.h"
#include "shoal/framework/graph.h"
#include "shoal/io/side/event_features.h"

namespace shoal {

// Puts samples of an event log on a device, in every view that a graph reads.
class EventPacker {
 public:
  // The graph and the optional features must outlive it. `spare_candidates` allows a sample so many more than
  // the graph was declared with.
  EventPacker(const Graph& graph, const EventFeatures* features, bool pads, Index spare_candidates = 0);

  // In retrieval, a sample's last event is the one that its last token predicts. In ranking, its candidates
  // have one time. The batch is valid until the second call after this one.
  const Batch& pack(std::span<const TokenRun> samples, const BatchShare& share, const StepFacts& facts,
                    std::span<const Id> drawn_targets = {});

 private:
  struct Request;

  const Batch& pack_for_ranking(const Request& request);
  const Batch& pack_assembled(const Request& request);
  const Batch& build(BatchBuilder& builder, const Request& request, const BatchExtras& extras = {});

  const Graph& graph_;
  const EventFeatures* features_;
  std::unique_ptr<BatchBuilder> of_events_, of_assembled_, of_candidates_;
  std::vector<TokenRun> runs_;
  std::vector<SampleView> views_;
  std::vector<std::int64_t> assembled_times_;
  RowBlock described_;
};

}  // namespace shoal
