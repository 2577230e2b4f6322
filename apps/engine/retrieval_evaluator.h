#pragma once

#include "shoal/engine/batch_feeder.h"
#include "shoal/engine/job.h"
#include "shoal/engine/metrics.h"
#include "shoal/engine/ranker.h"
#include "shoal/engine/scorer.h"

namespace shoal {

// HR, NDCG and MRR at each k, and MRR, as means over the samples.
Metrics retrieval_metrics(std::span<const Index> ranks, std::span<const Index> top_k);

// Ranks every item of the model's table for each sample. Every rank gets the same answer.
class RetrievalEvaluator {
 public:
  RetrievalEvaluator(Context& context, const Job& job, Scorer& model,
                     const EventFeatures* features = nullptr);

  // From 1. A target that is unknown, excluded or below kDeepestRank has the rank after that.
  std::vector<Index> ranks(const EventSamples& samples);
  Metrics evaluate(const EventSamples& samples) { return retrieval_metrics(ranks(samples), job_.eval.top_k); }

 private:
  Ranker::Questions gather_questions(Index first_query) const;

  Communicator& ranks_;  // Along the data axis.
  bool has_queries_;
  const Job& job_;
  Scorer& model_;
  BatchFeeder feeder_;
  Ranker ranker_;
};

}  // namespace shoal
