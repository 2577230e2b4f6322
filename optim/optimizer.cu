#include "shoal/framework/launch.h"
#include "shoal/framework/segments.h"
#include "shoal/optim/optimizer.h"

namespace shoal {
namespace {

struct ComputeCoefficients {
  UpdateRule rule;
  const StepFacts* facts;
  StepCoefficients* coefficients;

  SHOAL_HOST_DEVICE void operator()(Index /*only*/) const { *coefficients = rule.coefficients(facts->step); }
};

// The store is taken as rows of 8, which its size is a multiple of.
struct UpdateDense {
  Updater updater;
  const StepCoefficients* coefficients;
  ClipFactor clip;
  const float* gradients;
  std::uint16_t* rounded;

  SHOAL_HOST_DEVICE void operator()(Index r, Index c) const {
    const Index i = 8 * r + c;
    const float weight = updater.apply(*coefficients, i, clip() * gradients[i]);
    if (rounded != nullptr) {
      rounded[i] = to_bf16(weight);
    }
  }
};

struct UpdateRows {
  Updater updater;
  const StepCoefficients* coefficients;
  ClipFactor clip;
  RowGradients rows;

  SHOAL_HOST_DEVICE void operator()(Index r, Lanes lanes) const {
    if (r >= *rows.live_rows || rows.slots[r] == kNone) {
      return;
    }
    const StepCoefficients step = *coefficients;
    const float factor = clip();
    const Index width = rows.gradients.cols;
    const Index first = rows.slots[r] * width;
    const float* gradient = rows.gradients.row<float>(r);
    lanes.each(width, [&](Index c) { updater.apply(step, first + c, factor * gradient[c]); });
  }
};

}  // namespace

void Optimizer::begin_step(const StepFacts* facts) {
  for_each(device_, 1, ComputeCoefficients{rule_, facts, coefficients_.data()});
}

void Optimizer::update_dense(const ParameterStore& parameters, const States& states,
                             const ClipFactor& clip) const {
  const Updater updater(rule_, parameters.values(), states[0], states[1]);
  for_each(
      device_, parameters.size() / 8, 8,
      UpdateDense{updater, coefficients_.data(), clip, parameters.gradients(), parameters.rounded_values()});
}

void Optimizer::update_rows(const RowGradients& rows, float* weights, const States& states,
                            const ClipFactor& clip) const {
  const Updater updater(rule_, weights, states[0], states[1]);
  for_rows(device_, rows.gradients.rows, UpdateRows{updater, coefficients_.data(), clip, rows});
}

DenseOptimizer::DenseOptimizer(Device& device, const UpdateRule& rule, const ParameterStore& parameters)
    : optimizer_(device, rule), parameters_(parameters), storage_(device) {
  const Index count = count_of(rule.state_names());
  storage_.resize(count * parameters.size());
  storage_.fill_bytes(0);
  for (Index state = 0; state < count; ++state) {
    states_[state] = storage_.data() + state * parameters.size();
  }
}

}  // namespace shoal
