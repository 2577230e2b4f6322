#include "shoal/engine/retrieval_evaluator.h"

#include <algorithm>
#include <cmath>

#include "shoal/io/sample_order.h"

namespace shoal {

Metrics retrieval_metrics(std::span<const Index> ranks, std::span<const Index> top_k) {
  const auto mean = [&](Index k, double (*gain)(double)) {
    double total = 0;
    for (const Index rank : ranks) {
      total += rank <= k ? gain(static_cast<double>(rank)) : 0;
    }
    return total / static_cast<double>(ranks.size());
  };
  const auto hit = [](double /*rank*/) {
    return 1.0;
  };
  const auto discounted = [](double rank) {
    return 1 / std::log2(rank + 1);
  };
  const auto reciprocal = [](double rank) {
    return 1 / rank;
  };
  Metrics metrics;
  for (const Index k : top_k) {
    metrics.emplace_back(fmt::format("hr@{}", k), mean(k, hit));
    metrics.emplace_back(fmt::format("ndcg@{}", k), mean(k, discounted));
    metrics.emplace_back(fmt::format("mrr@{}", k), mean(k, reciprocal));
  }
  metrics.emplace_back("mrr", mean(kDeepestRank + 1, reciprocal));
  return metrics;
}

RetrievalEvaluator::RetrievalEvaluator(Context& context, const Job& job, Model& model)
    : job_(job),
      model_(model),
      feeder_(context, model.graph().schema()),
      ranker_(context.device(), context.data_group().device(), *model.head().items) {}

std::vector<Index> RetrievalEvaluator::ranks(const EventSamples& samples) {
  std::vector<Index> result;
  SampleOrder order(samples.size(), job_.train.batch_size, false, job_.seed);
  while (order.cursor().position().epoch == 0) {
    const std::span<const Index> members = order.next_batch();
    const Batch& batch = feeder_.feed(samples, members, 0);
    model_.infer(batch);

    Ranker::Questions questions;
    std::vector<bool> target_is_excluded;
    for (const Index sample : members) {
      const std::span<const Id> items = samples.items(sample);
      const std::span<const Id> excluded = items.first(job_.eval.exclude_seen ? items.size() - 1 : 0);
      questions.excluded.insert(questions.excluded.end(), excluded.begin(), excluded.end());
      questions.query_of_excluded.resize(questions.excluded.size(),
                                         static_cast<std::int32_t>(questions.targets.size()));
      questions.targets.push_back(items.back());
      target_is_excluded.push_back(std::find(excluded.begin(), excluded.end(), items.back()) !=
                                   excluded.end());
    }
    const std::vector<Index> found = ranker_.rank(model_.graph().value(model_.head().queries), batch.jagged,
                                                  feeder_.share(count_of(members)).begin, questions);
    for (std::size_t q = 0; q < found.size(); ++q) {
      const bool missed = target_is_excluded[q] || found[q] == Ranker::kUnranked || found[q] > kDeepestRank;
      result.push_back(missed ? kDeepestRank + 1 : found[q]);
    }
  }
  return result;
}

}  // namespace shoal
