#include "shoal/engine/checking/gradient_check.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "shoal/framework/shape.h"

namespace shoal {
namespace {

constexpr float kStep = 2e-3F;
constexpr double kNoise = 3e-4;  // What rounding the loss does to a central difference over that step.
constexpr double kShareOfLargest = 0.01;

// A NaN counts as the largest, so that it is looked at.
double magnitude(double value) {
  return std::isnan(value) ? INFINITY : std::abs(value);
}

std::vector<Index> choose_elements(const std::vector<float>& gradient, Index count) {
  constexpr Index kLargest = 4;
  std::vector<Index> chosen(gradient.size());
  std::iota(chosen.begin(), chosen.end(), 0);
  if (count_of(chosen) <= count) {
    return chosen;
  }
  std::ranges::sort(chosen, std::greater(), [&](Index i) { return magnitude(gradient[i]); });
  chosen.resize(kLargest);
  for (Index extra = 0; extra < count - kLargest; ++extra) {
    chosen.push_back(RandomKey(5).below(extra, count_of(gradient)));
  }
  return chosen;
}

double tolerance_for(const std::vector<float>& gradient) {
  double largest = 0;
  for (const float value : gradient) {
    largest = std::isfinite(value) ? std::max<double>(largest, std::abs(value)) : largest;
  }
  return kShareOfLargest * largest;
}

}  // namespace

std::vector<float> signed_uniforms(RandomKey key, Index count) {
  std::vector<float> values(count);
  for (Index i = 0; i < count; ++i) {
    values[i] = 2 * key.uniform(i) - 1;
  }
  return values;
}

void scramble_parameters(ParameterStore& store) {
  for (const Parameter& parameter : store.all()) {
    const Index fan_in = parameter.shape.size() >= 2 ? parameter.matrix_rows() : 4;
    std::vector<float> values =
        signed_uniforms(RandomKey(3).with(parameter.name), element_count(parameter.shape));
    for (float& value : values) {
      value *= 1.5F / std::sqrt(static_cast<float>(fan_in));
    }
    store.assign(parameter, values);
  }
}

double relative_distance(const std::vector<float>& got, const std::vector<float>& want) {
  double difference = 0;
  double size = 0;
  for (std::size_t i = 0; i < want.size(); ++i) {
    difference += std::pow(got[i] - want[i], 2);
    size += std::pow(want[i], 2);
  }
  return std::sqrt(difference / std::max(size, 1e-12));
}

std::vector<WrongSlope> find_wrong_slopes(std::vector<float> values, const std::vector<float>& gradient,
                                          const std::function<double(const std::vector<float>&)>& loss_at,
                                          SlopeRule rule) {
  const double tolerance = tolerance_for(gradient);
  const auto slope_between = [&](Index i, float low, float high) {
    const float original = values[i];
    values[i] = original + high;
    const double above = loss_at(values);
    values[i] = original + low;
    const double below = loss_at(values);
    values[i] = original;
    return (above - below) / (high - low);
  };
  const auto fits = [&](Index i, double slope, float span) {
    return std::abs(slope - gradient[i]) <= tolerance + kNoise * 2 * kStep / span;
  };
  const auto fits_one_side = [&](Index i, float step) {
    return fits(i, slope_between(i, 0, step), step) || fits(i, slope_between(i, -step, 0), step);
  };

  std::vector<WrongSlope> wrong;
  for (const Index i : choose_elements(gradient, rule.elements)) {
    const double slope = slope_between(i, -kStep, kStep);
    if (fits(i, slope, 2 * kStep)) {
      continue;
    }
    // The shorter step is for a kink on either side.
    const bool is_at_kink = rule.allows_kinks && (fits_one_side(i, kStep) || fits_one_side(i, kStep / 8));
    if (!is_at_kink) {
      wrong.push_back({i, gradient[i], slope});
    }
  }
  loss_at(values);
  std::ranges::sort(wrong, std::greater(),
                    [](const WrongSlope& found) { return magnitude(found.gradient - found.slope); });
  return wrong;
}

}  // namespace shoal
