#include "shoal/engine/report/line_chart.h"

#include <algorithm>
#include <limits>

#include "shoal/engine/report/frame.h"

namespace shoal::report {
namespace {

constexpr double kWideRatio = 30;
constexpr Index kMostDots = 24;

struct Range {
  void cover(double from, double to) {
    low = std::min(low, from);
    high = std::max(high, to);
  }

  double low = std::numeric_limits<double>::infinity();
  double high = -std::numeric_limits<double>::infinity();
};

struct Plot {
  double y_of(double value) const {
    return Frame::kBottom - (Frame::kBottom - Frame::kTop) * values.place(value);
  }

  Html point(const Curve::Stretch& stretch, double value) const {
    return Html().add("{:.1f},{:.1f} ", frame.x_of(stretch.step()), y_of(value));
  }

  Frame frame;
  Axis values;
};

Html draw_grid(const Plot& plot) {
  Html html;
  for (const Axis::Tick& tick : plot.values.ticks()) {
    const double y = plot.y_of(tick.value);
    html.add(R"(<path class="grid" d="M{} {:.1f}H{}"/>{})", Frame::kLeft, y, Frame::kRight,
             Frame::label(y, tick.label));
  }
  return html;
}

Html draw_band(const Plot& plot, const std::vector<Curve::Stretch>& stretches) {
  Html outline;
  for (const Curve::Stretch& stretch : stretches) {
    outline.add("{}", plot.point(stretch, stretch.high));
  }
  for (auto stretch = stretches.rbegin(); stretch != stretches.rend(); ++stretch) {
    outline.add("{}", plot.point(*stretch, stretch->low));
  }
  return Html().add(R"(<polygon points="{}"/>)", outline);
}

// What the page's script shows under the pointer: the last step and the mean, and the extremes if they
// differ.
Html reading_of(const Curve::Stretch& stretch) {
  Html reading;
  reading.add("{},{:.6g}", stretch.last_step, stretch.mean);
  if (stretch.low < stretch.high) {
    reading.add(",{:.6g},{:.6g}", stretch.low, stretch.high);
  }
  return reading;
}

Html draw_line(const Plot& plot, const std::vector<Curve::Stretch>& stretches) {
  Html points;
  Html readings;
  Html dots;
  for (const Curve::Stretch& stretch : stretches) {
    points.add("{}", plot.point(stretch, stretch.mean));
    readings.add("{}{}", readings.empty() ? "" : " ", reading_of(stretch));
    if (count_of(stretches) <= kMostDots) {
      dots.add(R"(<circle cx="{:.1f}" cy="{:.1f}" r="2.4"/>)", plot.frame.x_of(stretch.step()),
               plot.y_of(stretch.mean));
    }
  }
  return Html().add(R"(<polyline points="{}" data-readings="{}"/>{})", points, readings, dots);
}

}  // namespace

Html line_chart(std::string_view title, const std::vector<const Curve*>& curves, Scale scale,
                Index first_step) {
  Range steps;
  Range values;
  steps.cover(static_cast<double>(first_step), static_cast<double>(first_step));
  if (scale == Scale::from_zero) {
    values.cover(0, 0);
  }
  for (const Curve* curve : curves) {
    if (curve == nullptr) {
      continue;
    }
    for (const Curve::Stretch& stretch : curve->stretches()) {
      steps.cover(static_cast<double>(stretch.first_step), static_cast<double>(stretch.last_step));
      values.cover(stretch.low, stretch.high);
    }
  }
  const bool is_logarithmic =
      scale == Scale::logarithmic_if_wide && values.low > 0 && values.high > kWideRatio * values.low;
  const Plot plot{
      {Axis::of_steps(steps.low, steps.high)},
      is_logarithmic ? Axis::logarithmic(values.low, values.high) : Axis::linear(values.low, values.high)};

  // No band may cover another run's line.
  Html bands;
  Html lines;
  for (Index run = 0; run < count_of(curves); ++run) {
    if (curves[run] == nullptr) {
      continue;
    }
    if (curves[run]->is_thinned()) {
      bands.add("<g {}>{}</g>", style_of_run(run), draw_band(plot, curves[run]->stretches()));
    }
    lines.add("<g {}>{}</g>", style_of_run(run), draw_line(plot, curves[run]->stretches()));
  }
  return plot.frame.around(Html().add("{}{}{}", draw_grid(plot), bands, lines), title,
                           Html().add("{}", is_logarithmic ? "log scale" : ""));
}

}  // namespace shoal::report
