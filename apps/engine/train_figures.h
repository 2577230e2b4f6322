#pragma once

#include "shoal/engine/model.h"
#include "shoal/engine/router_metrics.h"
#include "shoal/engine/table_metrics.h"
#include "shoal/io/checkpoint.h"

namespace shoal {

// What the next `train` line is to show, of the steps since the last one.
class TrainFigures {
 public:
  TrainFigures(Context& context, Model& model)
      : model_(model), tables_(model.embeddings()), routers_(context, model.mixtures()) {}

  // Collective, and waits for the device. Takes in the losses up to `step`, and stops at one that is not
  // finite. Every rank sees the same.
  bool collect_losses(Index step);
  Index collected_step() const { return collected_step_; }
  double latest_loss() const { return latest_loss_; }
  double mean_loss() const { return loss_ / static_cast<double>(steps_); }
  bool has_steps() const { return steps_ > 0; }

  // These two are collective. After the first, the figures start from zero.
  Metrics take();
  void save(RunState& state);
  void restore(const RunState& state);
  std::vector<std::string> take_warnings() { return tables_.take_warnings(); }

 private:
  Model& model_;
  TableMetrics tables_;
  RouterMetrics routers_;
  Index collected_step_ = 0;
  double latest_loss_ = 0;
  Index steps_ = 0;
  double loss_ = 0;
};

}  // namespace shoal
