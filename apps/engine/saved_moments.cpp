#include "shoal/engine/saved_moments.h"

#include <algorithm>

#include "shoal/framework/error.h"

namespace shoal {
namespace {

std::string sum_name(const ColumnSpec& spec, std::size_t source, std::string_view moment) {
  return fmt::format("columns.{}.{}.{}", spec.name, source + 1, moment);
}

}  // namespace

Sums sums_of(const RowFormat& format, const NumberStatistics& statistics) {
  Sums sums;
  for (const ColumnSpec& spec : format.columns) {
    if (!spec.standardize) {
      continue;
    }
    const std::vector<NumberStatistics::Moments> moments = statistics.moments(spec);
    for (std::size_t source = 0; source < moments.size(); ++source) {
      sums[sum_name(spec, source, "mean")] = moments[source].mean;
      sums[sum_name(spec, source, "deviation")] = moments[source].deviation;
    }
  }
  return sums;
}

Sums moments_among(const Sums& sums) {
  Sums moments;
  std::ranges::copy_if(sums, std::inserter(moments, moments.end()),
                       [](const auto& sum) { return sum.first.starts_with("columns."); });
  return moments;
}

std::vector<NumberStatistics::Moments> moments_in(const Sums& sums, const ColumnSpec& spec) {
  std::vector<NumberStatistics::Moments> moments;
  for (std::size_t source = 0; source < spec.from.size(); ++source) {
    const auto mean = sums.find(sum_name(spec, source, "mean"));
    const auto deviation = sums.find(sum_name(spec, source, "deviation"));
    require(mean != sums.end() && deviation != sums.end(),
            "data.columns.{}: the checkpoint has no mean and deviation of its number {}", spec.name,
            source + 1);
    moments.push_back({static_cast<float>(mean->second), static_cast<float>(deviation->second)});
  }
  return moments;
}

}  // namespace shoal
