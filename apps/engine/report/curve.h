#pragma once

#include <vector>

#include "shoal/framework/base.h"

namespace shoal::report {

// A figure over the steps, in bounded memory however many points it is given. Neighbouring points are merged
// into stretches, which keep their extremes, so that no spike is lost.
class Curve {
 public:
  static constexpr Index kMostStretches = 400;

  struct Stretch {
    void absorb(const Stretch& next);
    double step() const { return (static_cast<double>(first_step) + static_cast<double>(last_step)) / 2; }

    Index first_step = 0;
    Index last_step = 0;
    Index points = 0;
    double mean = 0;
    double low = 0;
    double high = 0;
  };

  // Replaces what it has of that and later steps. A value that is not finite is left out.
  void add(Index step, double value);

  // Without the extremes, and without what lies before that step.
  Curve means_from(Index step) const;

  const std::vector<Stretch>& stretches() const { return stretches_; }
  bool is_thinned() const { return points_each_ > 1; }

 private:
  void halve();

  std::vector<Stretch> stretches_;
  Index points_each_ = 1;
};

}  // namespace shoal::report
