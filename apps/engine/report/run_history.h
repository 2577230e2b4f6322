#pragma once

#include <filesystem>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "shoal/engine/report/curve.h"
#include "shoal/io/log_lines.h"

namespace shoal::report {

// What a report shows of a run's folder, which may be in use.
struct RunHistory {
  struct Split {
    std::vector<std::string> names;  // In the order of the log.
    std::map<std::string, Curve> curves;
    // The last line. Of the validation of a run that early stopping has ended, that of the best step.
    LogLine result;
  };

  explicit RunHistory(const std::filesystem::path& folder);

  // Null if the run has no such split, or no value of that figure.
  const Split* split(const std::string& name) const;
  const Curve* curve(const std::string& split_name, const std::string& figure) const;

  std::string name;
  std::map<std::string, Split> splits;

  Curve throughput;
  double median_throughput = std::numeric_limits<double>::quiet_NaN();
  double last_time = std::numeric_limits<double>::quiet_NaN();  // Unix seconds.

  // Of the latest checkpoint, or else why there is none.
  std::optional<Index> checkpoint_step;
  std::string job;
  std::string checkpoint_obstacle;
};

// Named by as much of their paths as tells them apart.
std::vector<RunHistory> read_runs(const std::vector<std::filesystem::path>& folders);

// The names of a split's figures in any of the runs, in the order in which they first occur.
std::vector<std::string> figures_of(const std::vector<RunHistory>& runs, const std::string& split);

}  // namespace shoal::report
