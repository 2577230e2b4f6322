// The settings of an optimizer, for dense parameters and table rows alike.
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
  Index step;
};

struct UpdateRule {
  enum class Kind : std::uint8_t { sgd, adam, adamw, adagrad, rowwise_adagrad, ftrl };

  Kind kind = Kind::sgd;
  Schedule schedule;
  double beta1 = 0;
  double beta2 = 0;
  double epsilon = 0;
  double weight_decay = 0;
  double momentum = 0;  // Of SGD.
  double beta = 0;      // These three are FTRL's.
  double l1 = 0;
  double l2 = 0;

  // The arrays that the rule keeps beside the weights, sorted. They start as zeros.
  std::vector<std::string> state_names() const;
  // The numbers that each of them has for a row of `width`.
  Index state_width(Index width) const { return kind == Kind::rowwise_adagrad ? 1 : width; }

  SHOAL_HOST_DEVICE StepCoefficients coefficients(Index step) const {
    const auto t = static_cast<double>(step);
    return {static_cast<float>(schedule.at(step)), static_cast<float>(1 / (1 - pow(beta1, t))),
            static_cast<float>(1 / (1 - pow(beta2, t))), step};
  }
};

// Reads an [optimizer] table. Keys that it lacks come from `inherited`, if given.
UpdateRule read_update_rule(Options options, const UpdateRule* inherited = nullptr);

}  // namespace shoal
