#pragma once

#include <cmath>
#include <string_view>

namespace shoal {

// Orders the values of a metric, such as "auc" or "purchase.log_loss": higher is better.
inline double merit_of(std::string_view metric, double value) {
  const std::string_view kind = metric.substr(metric.rfind('.') + 1);
  if (kind == "calibration") {
    return -std::abs(value - 1);
  }
  const bool is_an_error =
      kind.ends_with("loss") || kind == "normalized_entropy" || kind == "rmse" || kind == "mae";
  return is_an_error ? -value : value;
}

}  // namespace shoal
