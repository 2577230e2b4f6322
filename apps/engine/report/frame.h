// What all charts share: their size, their axis of steps, and how a run is told from the others.
#pragma once

#include "shoal/engine/report/axis.h"
#include "shoal/engine/report/html.h"
#include "shoal/framework/base.h"

namespace shoal::report {

// In the units of a chart's `viewBox`, which are about pixels.
struct Frame {
  static constexpr double kWidth = 336;
  static constexpr double kHeight = 200;
  static constexpr double kLeft = 56;
  static constexpr double kRight = kWidth - 14;
  static constexpr double kTop = 8;
  static constexpr double kBottom = kHeight - 24;

  double x_of(double step) const { return kLeft + (kRight - kLeft) * steps.place(step); }

  // A captioned chart, with the steps along its foot.
  Html around(const Html& drawing, std::string_view title, const Html& remark) const;
  // On the left side, at that height.
  static Html label(double y, std::string_view text);

  Axis steps;
};

// The attributes that give an element its run's colour and dashes.
Html style_of_run(Index run);
// A sample of the run's line, and its name.
Html run_label(Index run, std::string_view name);

}  // namespace shoal::report
