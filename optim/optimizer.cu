#include "shoal/framework/launch_parts.h"
#include "shoal/optim/optimizer.h"
#include "shoal/optim/updater.h"

namespace shoal {
namespace {

using Method = Updater::Method;

struct ComputeCoefficients {
  UpdateRule rule;
  const StepFacts* facts;
  StepCoefficients* coefficients;

  SHOAL_HOST_DEVICE void operator()(Index /*only*/) const { *coefficients = rule.coefficients(facts->step); }
};

struct AddRowSquares {
  Updater updater;
  ClipFactor clip;
  Tensor weights, gradients, sums;

  SHOAL_HOST_DEVICE void operator()(Index r, Lanes lanes) const {
    const float factor = clip();
    const float squares = lanes.sum(weights.cols, [&](Index c) {
      const float direction = updater.decayed(factor * gradients(r, c), weights(r, c));
      return direction * direction;
    });
    const float mean = squares / static_cast<float>(weights.cols);
    lanes.each(weights.cols, [&](Index c) { sums.set(r, c, sums(r, c) + mean); });
  }
};

// The store is taken as rows of 8, which its size is a multiple of.
template <Method kMethod>
struct UpdateDense {
  Updater updater;
  const StepCoefficients* coefficients;
  ClipFactor clip;
  const float* gradients;
  float* weights;
  float* firsts;
  float* seconds;
  std::uint16_t* rounded;

  SHOAL_HOST_DEVICE void operator()(Index r, Index c) const {
    const Index i = 8 * r + c;
    const float row_sum = kMethod == Method::rowwise_adagrad ? firsts[i] : 0;
    const float weight = updater.apply_at<kMethod>(*coefficients, clip() * gradients[i], weights[i], row_sum,
                                                   firsts, seconds, i);
    weights[i] = weight;
    if (rounded != nullptr) {
      rounded[i] = to_bf16(weight);
    }
  }
};

}  // namespace

void compute_coefficients(Device& device, std::span<const UpdateRule> rules, const StepFacts* facts,
                          StepCoefficients* coefficients) {
  Parts<ComputeCoefficients> parts;
  for (std::size_t i = 0; i < rules.size(); ++i) {
    parts.add(1, {rules[i], facts, coefficients + i});
  }
  for_each(device, parts);
}

DenseOptimizer::DenseOptimizer(Device& device, const UpdateRule& rule, const ParameterStore& parameters)
    : device_(device), rule_(rule), parameters_(parameters), coefficients_(device, 1), storage_(device) {
  const Index count = count_of(rule.state_names());
  storage_.resize(count * parameters.size());
  storage_.fill_bytes(0);
  for (Index state = 0; state < count; ++state) {
    states_[state] = storage_.data() + state * parameters.size();
  }
}

void DenseOptimizer::begin_step(const StepFacts* facts) {
  compute_coefficients(device_, {&rule_, 1}, facts, coefficients_.data());
}

void DenseOptimizer::update(const ClipFactor& clip) const {
  const Updater updater(rule_);
  if (updater.method() == Method::rowwise_adagrad) {
    Parts<AddRowSquares> parts;
    for (const Parameter& parameter : parameters_.all()) {
      parts.add(parameter.rows(), {updater, clip, parameter.within(parameters_.values()),
                                   parameter.within(parameters_.gradients()), state(0, parameter)});
    }
    for_rows(device_, parts);
  }
  updater.with_method([&](auto method) {
    for_each(device_, parameters_.size() / 8, 8,
             UpdateDense<decltype(method)::value>{updater, coefficients_.data(), clip,
                                                  parameters_.gradients(), parameters_.values(), states_[0],
                                                  states_[1], parameters_.rounded_values()});
  });
}

}  // namespace shoal
