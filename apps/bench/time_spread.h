#pragma once

#include <algorithm>
#include <vector>

namespace shoal {

// Of some timings, of which there must be any.
struct TimeSpread {
  explicit TimeSpread(std::vector<double> times) {
    std::sort(times.begin(), times.end());
    median = (times[times.size() / 2] + times[(times.size() - 1) / 2]) / 2;
    least = times.front();
    most = times.back();
  }

  double median, least, most;
};

}  // namespace shoal
