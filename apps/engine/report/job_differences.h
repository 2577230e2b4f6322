#pragma once

#include <string>
#include <vector>

namespace shoal::report {

struct JobDifference {
  std::string key;                  // Dotted, as `--set` takes it.
  std::vector<std::string> values;  // In each job, as TOML; empty if it is absent.
};

// The keys in which any of the jobs differ, sorted. The jobs are in TOML.
std::vector<JobDifference> job_differences(const std::vector<std::string>& jobs);

}  // namespace shoal::report
