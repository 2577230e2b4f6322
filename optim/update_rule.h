// The arithmetic of the optimizers, shared by dense parameters and table rows.
#pragma once

#include <string>
#include <vector>

#include "shoal/framework/options.h"
#include "shoal/framework/scalar.h"

namespace shoal {

// The learning rate as a function of the step, which counts from 1.
struct Schedule {
  enum class Decay : std::uint8_t { none, linear, cosine };

  double peak = 0;
  Index warmup_steps = 0;
  Decay decay = Decay::none;
  Index decay_steps = 0;  // The step at which the decay ends.
  double final_fraction = 0;

  SHOAL_HOST_DEVICE double at(Index step) const {
    if (step <= warmup_steps) {
      return peak * static_cast<double>(step) / static_cast<double>(warmup_steps);
    }
    if (decay == Decay::none) {
      return peak;
    }
    const double done = smaller(
        1.0, static_cast<double>(step - warmup_steps) / static_cast<double>(decay_steps - warmup_steps));
    const double left = decay == Decay::linear ? 1 - done : (1 + cos(3.141592653589793 * done)) / 2;
    return peak * (final_fraction + (1 - final_fraction) * left);
  }
};

// What is the same for every element of one step.
struct StepCoefficients {
  float learning_rate;
  float first_correction;   // 1 / (1 - beta1^step)
  float second_correction;  // 1 / (1 - beta2^step)
};

struct UpdateRule {
  enum class Kind : std::uint8_t { sgd, adam, adamw };
  static constexpr int kMostStates = 2;

  Kind kind = Kind::sgd;
  Schedule schedule;
  double beta1 = 0;
  double beta2 = 0;
  double epsilon = 0;
  double weight_decay = 0;

  // The arrays that the rule keeps beside the weights, sorted. They start as zeros.
  std::vector<std::string> state_names() const;

  SHOAL_HOST_DEVICE StepCoefficients coefficients(Index step) const {
    const auto t = static_cast<double>(step);
    return {static_cast<float>(schedule.at(step)), static_cast<float>(1 / (1 - pow(beta1, t))),
            static_cast<float>(1 / (1 - pow(beta2, t)))};
  }
};

// A rule in the form that kernels want, over arrays of weights and state that share their layout.
class Updater {
 public:
  Updater(const UpdateRule& rule, float* weights, float* first_state, float* second_state)
      : adaptive_(rule.kind != UpdateRule::Kind::sgd),
        first_gain_(static_cast<float>(1 - rule.beta1)),
        second_gain_(static_cast<float>(1 - rule.beta2)),
        epsilon_(static_cast<float>(rule.epsilon)),
        coupled_decay_(rule.kind == UpdateRule::Kind::adamw ? 0 : static_cast<float>(rule.weight_decay)),
        decoupled_decay_(rule.kind == UpdateRule::Kind::adamw ? static_cast<float>(rule.weight_decay) : 0),
        weights_(weights),
        first_(first_state),
        second_(second_state) {}

  // Updates element i and returns its new weight.
  SHOAL_HOST_DEVICE float apply(const StepCoefficients& step, Index i, float gradient) const {
    const float weight = weights_[i];
    float direction = gradient + coupled_decay_ * weight;
    if (adaptive_) {
      const float first = first_[i] + first_gain_ * (direction - first_[i]);
      const float second = second_[i] + second_gain_ * (direction * direction - second_[i]);
      first_[i] = first;
      second_[i] = second;
      direction = first * step.first_correction / (sqrtf(second * step.second_correction) + epsilon_);
    }
    const float updated = weight - step.learning_rate * (direction + decoupled_decay_ * weight);
    weights_[i] = updated;
    return updated;
  }

 private:
  bool adaptive_;
  float first_gain_, second_gain_, epsilon_, coupled_decay_, decoupled_decay_;
  float* weights_;
  float* first_;
  float* second_;
};

// Reads an [optimizer] table. Keys that it lacks come from `inherited`, if given.
UpdateRule read_update_rule(Options options, const UpdateRule* inherited = nullptr);

}  // namespace shoal
