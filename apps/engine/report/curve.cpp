#include "shoal/engine/report/curve.h"

#include <algorithm>
#include <cmath>

namespace shoal::report {

void Curve::Stretch::absorb(const Stretch& next) {
  last_step = next.last_step;
  points += next.points;
  mean = std::lerp(mean, next.mean, static_cast<double>(next.points) / static_cast<double>(points));
  low = std::min(low, next.low);
  high = std::max(high, next.high);
}

void Curve::add(Index step, double value) {
  while (!stretches_.empty() && stretches_.back().last_step >= step) {
    stretches_.pop_back();
  }
  if (!std::isfinite(value)) {
    return;
  }
  const Stretch point{step, step, 1, value, value, value};
  if (!stretches_.empty() && stretches_.back().points < points_each_) {
    stretches_.back().absorb(point);
    return;
  }
  if (count_of(stretches_) == kMostStretches) {
    halve();
  }
  stretches_.push_back(point);
}

Curve Curve::means_from(Index step) const {
  Curve means;
  for (const Stretch& stretch : stretches_) {
    if (stretch.first_step >= step) {
      means.add(stretch.last_step, stretch.mean);
    }
  }
  return means;
}

void Curve::halve() {
  static_assert(kMostStretches % 2 == 0);
  for (Index i = 0; i < kMostStretches / 2; ++i) {
    stretches_[i] = stretches_[2 * i];
    stretches_[i].absorb(stretches_[2 * i + 1]);
  }
  stretches_.resize(kMostStretches / 2);
  points_each_ *= 2;
}

}  // namespace shoal::report
