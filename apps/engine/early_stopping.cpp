#include "shoal/engine/early_stopping.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "shoal/engine/merit.h"
#include "shoal/engine/retrieval_evaluator.h"
#include "shoal/engine/row_evaluator.h"
#include "shoal/engine/saved_run.h"

namespace shoal {
namespace {

// Names in a checkpoint's run state.
constexpr const char* kBestStep = "early_stopping.best_step";
constexpr const char* kBestValue = "early_stopping.best_value";
constexpr const char* kLastObserved = "early_stopping.last_observed_step";
constexpr const char* kMisses = "early_stopping.misses";

// Without the name of its head.
std::string_view kind_of(std::string_view metric) {
  return metric.substr(metric.rfind('.') + 1);
}

}  // namespace

EarlyStopping::EarlyStopping(const Job& job, const Model& model) : rule_(*job.early_stopping) {
  // The metrics of a job's only loss go without its name.
  if (const RowHeads& heads = model.row_heads();
      heads.size() == 1 && rule_.metric.starts_with(heads.front().name + ".")) {
    rule_.metric = std::string(kind_of(rule_.metric));
  }
  const std::vector<std::string> names =
      job.data.is_ranking() ? row_metric_names(job, model) : names_of(retrieval_metrics({}, job.eval.top_k));
  require(std::ranges::count(names, rule_.metric) > 0,
          "early_stopping.metric: this job has no metric '{}'; it has {}", rule_.metric,
          fmt::join(names, ", "));
}

bool EarlyStopping::observe(Index step, const Metrics& metrics) {
  const double value = std::ranges::find(metrics, rule_.metric, &Metrics::value_type::first)->second;
  const bool is_first = best_step_ < 0;
  require(!is_first || std::isfinite(value),
          "early_stopping.metric: {} is not defined on the validation split, which may be too small to hold "
          "both labels",
          rule_.metric);
  last_observed_step_ = step;
  if (is_first || merit_of(rule_.metric, value) > merit_of(rule_.metric, best_value_) + rule_.min_change) {
    best_step_ = step;
    best_value_ = value;
    misses_ = 0;
  } else {
    ++misses_;
  }
  return best_step_ == step;
}

std::string EarlyStopping::verdict(Index last_step) const {
  return fmt::format("{} after step {}; keeping step {}, with a validation {} of {:.4f}",
                     is_out_of_patience() ? "out of patience" : "done", last_step, best_step_, rule_.metric,
                     best_value_);
}

void EarlyStopping::save(RunState& state) const {
  if (best_step_ >= 0) {
    state.counters[kBestStep] = best_step_;
    state.counters[kLastObserved] = last_observed_step_;
    state.counters[kMisses] = misses_;
    state.sums[kBestValue] = best_value_;
  }
}

void EarlyStopping::restore(const RunState& state, const std::vector<JobChange>& changes,
                            const TrainingBatches::Facts& data) {
  const std::optional<Index> best = best_step_of(state);
  if (!best) {
    return;
  }
  for (const JobChange& change : changes) {
    const bool changes_metric = change.key == "early_stopping.metric" || change.key == "eval.exclude_seen" ||
                                change.key == "eval.users" ||
                                (change.key == "eval.group_by" && kind_of(rule_.metric) == "grouped_auc");
    require(!changes_metric, "{}; a resumed run keeps the metric by which it finds its best step",
            change.message);
  }
  const auto then = state.counters.find(kValidationFingerprint);
  require(
      then == state.counters.end() || then->second == data.counters.at(kValidationFingerprint),
      "early_stopping: the validation rows, or with an in_batch_softmax their eval.batch_size, are not those "
      "on which step {} was the best; a resumed run keeps them",
      *best);
  best_step_ = *best;
  last_observed_step_ = saved_value(state.counters, kLastObserved);
  misses_ = saved_value(state.counters, kMisses);
  best_value_ = saved_value(state.sums, kBestValue);
}

std::optional<Index> EarlyStopping::best_step_of(const RunState& state) {
  const auto found = state.counters.find(kBestStep);
  return found == state.counters.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace shoal
