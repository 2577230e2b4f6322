#include "shoal/engine/train_figures.h"

#include <algorithm>
#include <cmath>

#include "shoal/engine/saved_run.h"

namespace shoal {
namespace {

// Names in a checkpoint's run state.
constexpr const char* kUnloggedSteps = "unlogged_steps";
constexpr const char* kUnloggedLoss = "unlogged_loss";

}  // namespace

bool TrainFigures::collect_losses(Index step) {
  for (const double loss : model_.latest_losses(step, step - collected_step_)) {
    ++collected_step_;
    if (!std::isfinite(loss)) {
      return false;
    }
    latest_loss_ = loss;
    loss_ += loss;
    ++steps_;
  }
  return true;
}

Metrics TrainFigures::take() {
  Metrics metrics{{"loss", mean_loss()}, {"learning_rate", model_.rule().schedule.at(collected_step_)}};
  tables_.collect();
  std::ranges::move(tables_.take(), std::back_inserter(metrics));
  routers_.collect();
  std::ranges::move(routers_.take(steps_), std::back_inserter(metrics));
  loss_ = 0;
  steps_ = 0;
  return metrics;
}

void TrainFigures::save(RunState& state) {
  state.counters[kUnloggedSteps] = steps_;
  state.sums[kUnloggedLoss] = loss_;
  tables_.collect();
  tables_.save(state.counters);
  routers_.collect();
  routers_.save(state.sums);
}

void TrainFigures::restore(const RunState& state) {
  collected_step_ = state.step;
  tables_.restore(state.counters);
  routers_.restore(state.sums);
  // A model that its caller has trained keeps no log.
  if (state.counters.contains(kUnloggedSteps)) {
    steps_ = state.counters.at(kUnloggedSteps);
    loss_ = saved_value(state.sums, kUnloggedLoss);
  }
}

}  // namespace shoal
