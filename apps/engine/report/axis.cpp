#include "shoal/engine/report/axis.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>

namespace shoal::report {
namespace {

constexpr double kMostIntervals = 6;
constexpr int kMostDecimals = 5;
constexpr double kMargin = 0.05;
// Beyond these, differences would overflow or vanish.
constexpr double kLargest = 1e300;
constexpr double kSmallest = 1e-300;

// 1, 2 or 5 times a power of ten.
double round_spacing(double span) {
  const double least = span / kMostIntervals;
  const double power = std::pow(10, std::floor(std::log10(least)));
  for (const double factor : {1, 2, 5}) {
    if (factor * power >= least) {
      return factor * power;
    }
  }
  return 10 * power;
}

// In the unit that suits `scale`, so that the labels of an axis look alike.
std::string label_of(double value, double scale) {
  constexpr std::array<std::pair<double, const char*>, 4> kUnits{
      {{1e12, "T"}, {1e9, "G"}, {1e6, "M"}, {1e3, "k"}}};
  if (value == 0) {
    return "0";
  }
  if (scale >= 1e4 && scale < 1e15) {
    const auto& [unit, suffix] =
        *std::ranges::find_if(kUnits, [&](const auto& one) { return scale >= one.first; });
    return fmt::format("{:.7g}{}", value / unit, suffix);
  }
  return fmt::format("{:.7g}", value);
}

}  // namespace

Axis Axis::of_steps(double first, double last) {
  Axis axis(first, std::max(last, first + std::max(1.0, std::abs(first) * 1e-6)), false);
  axis.mark_every(std::max(1.0, round_spacing(axis.high_ - axis.low_)));
  return axis;
}

Axis Axis::linear(double low, double high) {
  low = std::clamp(low, -kLargest, kLargest);
  high = std::clamp(high, -kLargest, kLargest);
  const double scale = std::max(std::abs(low), std::abs(high));
  // What varies in its last digits alone is drawn as the constant that it is, against 0.
  if (high - low <= scale * 1e-5) {
    low = std::min(low, 0.0);
    high = std::max(high, 0.0);
  }
  const double margin = high - low > kSmallest ? (high - low) * kMargin : 1;
  Axis axis(low >= 0 ? std::max(low - margin, 0.0) : low - margin, high + margin, false);
  axis.mark_every(round_spacing(axis.high_ - axis.low_));
  return axis;
}

Axis Axis::logarithmic(double low, double high) {
  const double decades = std::log10(high) - std::log10(low);
  Axis axis(std::log10(low) - decades * kMargin, std::log10(high) + decades * kMargin, true);
  const double stride = std::ceil(decades / kMostIntervals);
  const std::vector<double> factors = decades < 3 ? std::vector{1.0, 3.0} : std::vector{1.0};
  for (double exponent = std::floor(axis.low_); exponent <= axis.high_; exponent += stride) {
    for (const double factor : factors) {
      const double value = factor * std::pow(10, exponent);
      if (std::log10(value) >= axis.low_ && std::log10(value) <= axis.high_) {
        axis.ticks_.push_back({value, label_of(value, value)});
      }
    }
  }
  return axis;
}

void Axis::mark_every(double spacing) {
  const double first = std::ceil(low_ / spacing);
  const double last = std::floor(high_ / spacing);
  const double scale = std::max(std::abs(first), std::abs(last)) * spacing;
  // Fractions all get the same decimals, while those are few.
  const auto decimals = static_cast<int>(std::ceil(-std::log10(spacing) - 1e-9));
  const bool is_fixed = decimals >= 1 && decimals <= kMostDecimals;
  for (auto multiple = static_cast<std::int64_t>(first); multiple <= static_cast<std::int64_t>(last);
       ++multiple) {
    const double value = static_cast<double>(multiple) * spacing;
    ticks_.push_back(
        {value, is_fixed && value != 0 ? fmt::format("{:.{}f}", value, decimals) : label_of(value, scale)});
  }
}

double Axis::place(double value) const {
  const double position = is_logarithmic_ ? std::log10(value) : value;
  return (std::clamp(position, low_, high_) - low_) / (high_ - low_);
}

}  // namespace shoal::report
