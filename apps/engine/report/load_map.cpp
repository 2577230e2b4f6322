#include "shoal/engine/report/load_map.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "shoal/engine/report/frame.h"

namespace shoal::report {
namespace {

// Shades go by half a doubling, from a quarter of an even share to four times one.
constexpr int kEvenShade = 4;
constexpr int kShades = 2 * kEvenShade + 1;
constexpr Index kMostLabels = 8;

int shade_of(double share, Index experts) {
  const double ratio = std::clamp(share * static_cast<double>(experts), 0.25, 4.0);
  return kEvenShade + static_cast<int>(std::lround(2 * std::log2(ratio)));
}

// A line tells of the steps since the one before, so its cell ends at its step. Cells of one shade are
// joined.
void draw_row(const Frame& frame, const Curve& shares, Index expert, Index experts,
              std::array<Html, kShades>& paths) {
  const std::vector<Curve::Stretch>& stretches = shares.stretches();
  double left = Frame::kLeft;
  for (std::size_t i = 0; i < stretches.size(); ++i) {
    const int shade = shade_of(stretches[i].mean, experts);
    if (i + 1 == stretches.size() || shade_of(stretches[i + 1].mean, experts) != shade) {
      const double right = frame.x_of(static_cast<double>(stretches[i].last_step));
      paths[shade].add("M{0:.1f} {1}H{2:.1f}v1H{0:.1f}z", left, expert, right);
      left = right;
    }
  }
}

}  // namespace

Html load_map(const std::vector<const Curve*>& shares, const Html& run_label) {
  const Index experts = count_of(shares);
  const Frame frame{Axis::of_steps(0, static_cast<double>(shares.front()->stretches().back().last_step))};
  const double row_height = (Frame::kBottom - Frame::kTop) / static_cast<double>(experts);

  Html drawing;
  std::array<Html, kShades> paths;
  for (Index expert = 0; expert < experts; ++expert) {
    draw_row(frame, *shares[expert], expert, experts, paths);
    if (expert % ceil_div(experts, kMostLabels) == 0) {
      const double middle = Frame::kTop + (static_cast<double>(expert) + 0.5) * row_height;
      drawing.add("{}", Frame::label(middle, std::to_string(expert)));
    }
  }
  drawing.add(R"svg(<g class="cells" transform="translate(0 {}) scale(1 {:.5g})">)svg", Frame::kTop,
              row_height);
  for (int shade = 0; shade < kShades; ++shade) {
    if (!paths[shade].empty()) {
      drawing.add(R"(<path class="shade{}" d="{}"/>)", shade, paths[shade]);
    }
  }
  return frame.around(drawing.add("</g>"), "load by expert", run_label);
}

Html load_map_key() {
  Html html;
  html.add(R"(<p class="key">An expert&#39;s load over an even one: <span>¼ or less)");
  for (int shade = 0; shade < kShades; ++shade) {
    html.add(R"(<i class="shade{}"></i>)", shade);
  }
  return html.add("4 or more</span></p>\n");
}

}  // namespace shoal::report
