#pragma once

#include "shoal/engine/job_data.h"
#include "shoal/engine/model.h"
#include "shoal/io/checkpoint.h"

namespace shoal {

// Keeps track of a run's best validation score, and says when the run should stop. Does not communicate.
class EarlyStopping {
 public:
  // Refuses a job whose model lacks the metric.
  EarlyStopping(const Job& job, const Model& model);

  // Takes the metrics of a step, and returns whether it is the best now.
  bool observe(Index step, const Metrics& metrics);

  bool is_out_of_patience() const { return misses_ >= rule_.patience; }
  Index best_step() const { return best_step_; }  // Negative until there is one.
  Index last_observed_step() const { return last_observed_step_; }
  // For the user.
  std::string verdict(Index last_step) const;

  void save(RunState& state) const;
  // A state that was saved without early stopping starts a new record.
  void restore(const RunState& state, const std::vector<JobChange>& changes,
               const TrainingBatches::Facts& data);
  static std::optional<Index> best_step_of(const RunState& state);

 private:
  Job::Stopping rule_;
  Index best_step_ = -1;
  double best_value_ = 0;
  Index last_observed_step_ = -1;
  Index misses_ = 0;  // Evaluations since the best.
};

}  // namespace shoal
