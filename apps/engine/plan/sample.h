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
  std::vector<Id> ids;  // In a sampled batch, distinct and ascending.
};

struct SampledBatch {
  std::array<Batch, kViews> views;  // Only what they hold for the host is left.
  Index bytes = 0;
  std::vector<std::vector<Asked>> tables;

  const Batch& batch() const { return views.front(); }
};

// How many ids a table will have seen by the end of the run, and how many of those it will have admitted.
struct IdCensus {
  Index distinct = 0;
  Index admitted = 0;
  std::vector<Id> some;  // Distinct.
};

struct JobSample {
  std::deque<SampledBatch> batches;
  // A global batch has so many times the samples that these were dealt from.
  double scale = 1;
  std::vector<IdCensus> tables;  // Of samples that do not depend on the mesh.
  std::vector<std::string> warnings;

  // Over all ranks.
  Index samples_of(const Batch& batch, Index micro_batch) const;
  Index batch_size() const;
};

// `context` is a rehearsal's.
JobSample take_sample(Context& context, const Job& job, Model& model);

void sort_distinct(std::vector<Id>& ids);

}  // namespace shoal
