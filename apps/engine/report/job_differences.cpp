#include "shoal/engine/report/job_differences.h"

#include <fmt/ranges.h>

#include <map>

#include "shoal/framework/options.h"

namespace shoal::report {
namespace {

using FlatJob = std::map<std::string, std::string>;

constexpr const char* kOrigin = "a checkpoint's job";

Options with_value(const std::string& toml) {
  return Options::from_text(toml.empty() ? "" : "value = " + toml, kOrigin);
}

// Whole, an array of tables would be one long value, in which nobody could find what differs. So it becomes
// the list of its members' names, and their keys.
void flatten(const Options& table, const std::string& prefix, FlatJob& flat) {
  for (const Options::Difference& entry : table.differences(Options())) {
    const std::string key = prefix + entry.key;
    if (!entry.mine.starts_with("[{")) {
      flat[key] = entry.mine;
      continue;
    }
    std::vector<std::string> labels;
    for (Options& member : with_value(entry.mine).tables("value")) {
      labels.push_back(member.has_text("name") ? member.text("name") : std::to_string(labels.size()));
      member.erase("name");
      flatten(member, fmt::format("{}.{}.", key, labels.back()), flat);
    }
    Options list;
    list.texts("value", labels);
    flat[key] = list.differences(Options()).front().mine;
  }
}

// 1 is 1.0, for instance.
bool mean_the_same(const std::string& value, const std::string& other) {
  return value == other || with_value(value).differences(with_value(other)).empty();
}

}  // namespace

std::vector<JobDifference> job_differences(const std::vector<std::string>& jobs) {
  std::map<std::string, std::vector<std::string>> values_by_key;
  for (std::size_t job = 0; job < jobs.size(); ++job) {
    FlatJob flat;
    flatten(Options::from_text(jobs[job], kOrigin), "", flat);
    for (const auto& [key, value] : flat) {
      values_by_key.try_emplace(key, jobs.size()).first->second[job] = value;
    }
  }
  std::vector<JobDifference> differences;
  for (const auto& [key, values] : values_by_key) {
    const std::string& first = values.front();
    if (!std::ranges::all_of(values, [&](const std::string& value) { return mean_the_same(first, value); })) {
      differences.push_back({key, values});
    }
  }
  return differences;
}

}  // namespace shoal::report
