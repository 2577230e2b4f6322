#include "shoal/optim/update_rule.h"

#include "shoal/framework/error.h"

namespace shoal {
namespace {

Schedule read_schedule(Options& options, const Schedule& fallback) {
  Schedule schedule;
  schedule.peak = options.number("learning_rate", fallback.peak, {0});
  schedule.warmup_steps = options.integer("warmup_steps", fallback.warmup_steps, {0});
  schedule.decay = options.choice_of("schedule", {"constant", "linear", "cosine"}, fallback.decay);
  // Not taken from the run's length, which a resumed run may change.
  schedule.decay_steps = options.integer("schedule_steps", fallback.decay_steps, {0});
  schedule.final_fraction = options.number("final_fraction", fallback.final_fraction, {0, 1});
  require(schedule.decay == Schedule::Decay::none || schedule.decay_steps > schedule.warmup_steps,
          "{}: set schedule_steps to the step at which the decay ends, after warmup_steps ({})",
          options.where("schedule"), schedule.warmup_steps);
  return schedule;
}

// AdamW's decay is hundreds of times what may be added to a gradient. SGD and Adam take it all the same,
// since jobs exist that rely on that.
double inherited_decay(const UpdateRule& parent, UpdateRule::Kind kind) {
  using Kind = UpdateRule::Kind;
  const bool takes_any = kind == Kind::sgd || kind == Kind::adam || kind == Kind::adamw;
  return takes_any || parent.kind != Kind::adamw ? parent.weight_decay : 0;
}

void check_fit(const Options& options, const UpdateRule& rule, const UpdateRule& fallback) {
  const auto only_for = [&](UpdateRule::Kind kind, const char* type, const char* key,
                            double UpdateRule::* value) {
    require(rule.kind == kind || rule.*value == fallback.*value,
            R"({}: this has no effect unless type = "{}")", options.where(key), type);
  };
  only_for(UpdateRule::Kind::sgd, "sgd", "momentum", &UpdateRule::momentum);
  only_for(UpdateRule::Kind::ftrl, "ftrl", "ftrl_beta", &UpdateRule::beta);
  only_for(UpdateRule::Kind::ftrl, "ftrl", "l1", &UpdateRule::l1);
  only_for(UpdateRule::Kind::ftrl, "ftrl", "l2", &UpdateRule::l2);
  require(rule.kind != UpdateRule::Kind::ftrl || rule.schedule.decay == Schedule::Decay::none,
          R"({}: FTRL's weights shrink with its rate, so a falling one would unlearn; set it to "constant")",
          options.where("schedule"));
}

}  // namespace

std::vector<std::string> UpdateRule::state_names() const {
  switch (kind) {
    case Kind::sgd:
      return momentum == 0 ? std::vector<std::string>{} : std::vector<std::string>{"momentum"};
    case Kind::adagrad:
      return {"sum_of_squares"};
    case Kind::rowwise_adagrad:
      return {"row_sum_of_squares"};
    case Kind::ftrl:
      return {"ftrl_n", "ftrl_z"};
    default:
      return {"first_moment", "second_moment"};
  }
}

UpdateRule read_update_rule(Options options, const UpdateRule* inherited) {
  const UpdateRule fallback = inherited != nullptr
                                  ? *inherited
                                  : UpdateRule{UpdateRule::Kind::adam, {1e-3}, 0.9, 0.999, 1e-8, 0, 0, 1};
  UpdateRule rule;
  rule.kind = options.choice_of("type", {"sgd", "adam", "adamw", "adagrad", "rowwise_adagrad", "ftrl"},
                                fallback.kind);
  rule.schedule = read_schedule(options, fallback.schedule);
  const std::vector<double> betas =
      options.numbers("betas", std::vector<double>{fallback.beta1, fallback.beta2}, {0, 1});
  require(betas.size() == 2 && betas[0] < 1 && betas[1] < 1, "{}: expected two numbers below 1",
          options.where("betas"));
  rule.beta1 = betas[0];
  rule.beta2 = betas[1];
  rule.epsilon = options.number("epsilon", fallback.epsilon, {1e-30, 1});
  rule.weight_decay = options.number("weight_decay", inherited_decay(fallback, rule.kind), {0});
  rule.momentum = options.number("momentum", fallback.momentum, {0, 1});
  require(rule.momentum < 1, "{}: expected a number below 1", options.where("momentum"));
  rule.beta = options.number("ftrl_beta", fallback.beta, {0});
  rule.l1 = options.number("l1", fallback.l1, {0});
  rule.l2 = options.number("l2", fallback.l2, {0});
  check_fit(options, rule, fallback);
  return rule;
}

}  // namespace shoal
