#pragma once

#include <string>
#include <vector>

namespace shoal::report {

// Lays values out along one side of a chart, with marks at round numbers.
class Axis {
 public:
  struct Tick {
    double value = 0;
    std::string label;
  };

  // From one step to another, exactly.
  static Axis of_steps(double first, double last);
  // These leave some room around the values. The second needs positive ones.
  static Axis linear(double low, double high);
  static Axis logarithmic(double low, double high);

  // 0 at the low end, and 1 at the high one.
  double place(double value) const;
  const std::vector<Tick>& ticks() const { return ticks_; }

 private:
  Axis(double low, double high, bool is_logarithmic)
      : low_(low), high_(high), is_logarithmic_(is_logarithmic) {}
  void mark_every(double spacing);

  double low_;  // Both are exponents of ten on a logarithmic axis.
  double high_;
  bool is_logarithmic_;
  std::vector<Tick> ticks_;
};

}  // namespace shoal::report
