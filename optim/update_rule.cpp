#include "shoal/optim/update_rule.h"

#include <algorithm>

#include "shoal/framework/error.h"

namespace shoal {
namespace {

template <class Enum>
Enum read_enum(Options& options, std::string_view key, const std::vector<std::string>& names, Enum fallback) {
  const std::string name = options.choice(key, names, names[static_cast<std::size_t>(fallback)]);
  return static_cast<Enum>(std::find(names.begin(), names.end(), name) - names.begin());
}

Schedule read_schedule(Options& options, const Schedule& fallback) {
  Schedule schedule;
  schedule.peak = options.number("learning_rate", fallback.peak, {0});
  schedule.warmup_steps = options.integer("warmup_steps", fallback.warmup_steps, {0});
  schedule.decay = read_enum(options, "schedule", {"constant", "linear", "cosine"}, fallback.decay);
  // Not taken from the run's length, which a resumed run may change.
  schedule.decay_steps = options.integer("schedule_steps", fallback.decay_steps, {0});
  schedule.final_fraction = options.number("final_fraction", fallback.final_fraction, {0, 1});
  require(schedule.decay == Schedule::Decay::none || schedule.decay_steps > schedule.warmup_steps,
          "{}: set schedule_steps to the step at which the decay ends, after warmup_steps ({})",
          options.where("schedule"), schedule.warmup_steps);
  return schedule;
}

}  // namespace

std::vector<std::string> UpdateRule::state_names() const {
  if (kind == Kind::sgd) {
    return {};
  }
  return {"first_moment", "second_moment"};
}

UpdateRule read_update_rule(Options options, const UpdateRule* inherited) {
  const UpdateRule fallback =
      inherited != nullptr ? *inherited : UpdateRule{UpdateRule::Kind::adam, {1e-3}, 0.9, 0.999, 1e-8, 0};
  UpdateRule rule;
  rule.kind = read_enum(options, "type", {"sgd", "adam", "adamw"}, fallback.kind);
  rule.schedule = read_schedule(options, fallback.schedule);
  const std::vector<double> betas =
      options.numbers("betas", std::vector<double>{fallback.beta1, fallback.beta2}, {0, 1});
  require(betas.size() == 2 && betas[0] < 1 && betas[1] < 1, "{}: expected two numbers below 1",
          options.where("betas"));
  rule.beta1 = betas[0];
  rule.beta2 = betas[1];
  rule.epsilon = options.number("epsilon", fallback.epsilon, {1e-30, 1});
  rule.weight_decay = options.number("weight_decay", fallback.weight_decay, {0});
  return rule;
}

}  // namespace shoal
