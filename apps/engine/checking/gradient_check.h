// The measures by which gradients are judged, whether of one layer or of a whole model.
#pragma once

#include <functional>

#include "shoal/framework/parameters.h"

namespace shoal {

// Uniform on (-1, 1).
std::vector<float> signed_uniforms(RandomKey key, Index count);

// Gives each parameter random values, since the usual first ones are too small for every term to matter.
void scramble_parameters(ParameterStore& store);

// The norm of the difference over that of `want`. It is a NaN if either has one.
double relative_distance(const std::vector<float>& got, const std::vector<float>& want);

struct WrongSlope {
  Index element = 0;
  double gradient = 0;
  double slope = 0;  // By finite differences.
};

struct SlopeRule {
  Index elements = 10;  // Those with the largest gradients, and random others.
  // Also accepts the slope on one side alone, as a step may cross the kink of a ReLU.
  bool allows_kinks = false;
};

// Where `gradient` is not the slope of the loss at `values`, worst first. The last call of `loss_at` is with
// `values`.
std::vector<WrongSlope> find_wrong_slopes(std::vector<float> values, const std::vector<float>& gradient,
                                          const std::function<double(const std::vector<float>&)>& loss_at,
                                          SlopeRule rule = {});

}  // namespace shoal
