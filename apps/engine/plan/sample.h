// The first batches of a job, as the first ranks along the data axis would get them.
#pragma once

#include <deque>

#include "shoal/engine/model.h"

namespace shoal {

// What one layer asks of a table in a batch.
struct Asked {
  static constexpr int kLosses = -1;

  int layer = kLosses;
  bool pools = false;
  Index positions = 0;
  std::vector<Id> ids;  // Distinct and ascending.
};

struct SampledBatch {
  std::array<Batch, kViews> views;  // Only what they hold for the host is left.
  Index bytes = 0;
  std::vector<std::vector<Asked>> tables;

  const Batch& batch() const { return views.front(); }
};

struct JobSample {
  std::deque<SampledBatch> batches;
  // All batches of the run's first epoch, on all ranks, have so many times the samples of these.
  double coverage = 1;
  // A global batch has so many times the samples that these were dealt from.
  double scale = 1;
};

// How many shares of a batch to deal, for a data axis of that extent.
int shares_to_sample(const Job& job, Index data_ranks);

// `context` is a rehearsal's.
JobSample take_sample(Context& context, Job job, Model& model);

void sort_distinct(std::vector<Id>& ids);

}  // namespace shoal
