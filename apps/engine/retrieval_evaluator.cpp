#include "shoal/engine/retrieval_evaluator.h"

#include <algorithm>
#include <cmath>

#include "shoal/comm/lists.h"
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

RetrievalEvaluator::RetrievalEvaluator(Context& context, const Job& job, Scorer& model,
                                       const EventFeatures* features)
    : ranks_(context.data_group().host()),
      has_queries_(context.speaks_for_share()),
      job_(job),
      model_(model),
      feeder_(context, model.graph(), features),
      ranker_(context.device(), context.groups().all().device(), model.ranked_rows()) {}

// Queries are numbered by their seats.
Ranker::Questions RetrievalEvaluator::gather_questions(Index first_query) const {
  Ranker::Questions mine;
  for (const Events& events : feeder_.events()) {
    for (Index event = 0; job_.eval.exclude_seen && event + 1 < events.count; ++event) {
      mine.excluded.push_back(events.item(event));
    }
    mine.query_of_excluded.resize(mine.excluded.size(),
                                  static_cast<std::int32_t>(first_query + count_of(mine.targets)));
    mine.targets.push_back(events.item(events.count - 1));
  }
  return {gather_lists(ranks_, std::move(mine.targets)), gather_lists(ranks_, std::move(mine.excluded)),
          gather_lists(ranks_, std::move(mine.query_of_excluded))};
}

std::vector<Index> RetrievalEvaluator::ranks(const EventSamples& samples) {
  std::vector<Index> result(samples.size());
  SampleOrder order(samples.size(), job_.eval.batch_size, false, job_.seed);
  while (order.cursor().position().epoch == 0) {
    const std::span<const Index> members = order.next_batch();
    const Batch& batch = feeder_.feed(samples, members, 0);
    model_.infer(batch);

    const Index first_query = feeder_.share().parts().front().mine.begin;
    const Ranker::Questions questions = gather_questions(first_query);
    std::vector<Index> found = has_queries_
                                   ? ranker_.rank(model_.queries(), batch.jagged, first_query, questions)
                                   : ranker_.rank({}, {}, 0, questions);
    for (std::size_t i = 0; i < questions.excluded.size(); ++i) {
      if (const std::int32_t query = questions.query_of_excluded[i];
          questions.excluded[i] == questions.targets[query]) {
        found[query] = Ranker::kUnranked;
      }
    }
    for (Index query = 0; query < count_of(found); ++query) {
      const bool missed = found[query] == Ranker::kUnranked || found[query] > kDeepestRank;
      result[members[feeder_.share().place_of(query)]] = missed ? kDeepestRank + 1 : found[query];
    }
  }
  return result;
}

}  // namespace shoal
