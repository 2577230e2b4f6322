#include "shoal/engine/report/run_history.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "shoal/engine/run_folder.h"
#include "shoal/framework/error.h"
#include "shoal/io/checkpoint.h"
#include "shoal/io/timing_log.h"

namespace shoal::report {
namespace {

namespace fs = std::filesystem;

// The curves are worth seeing even if a checkpoint is damaged, or is removed this moment.
void read_checkpoint(const RunFolder& folder, RunHistory& run) {
  try {
    const fs::path latest = find_checkpoint(folder.checkpoints());
    if (latest.empty()) {
      run.checkpoint_obstacle = "it has no checkpoint yet";
      return;
    }
    RunState state = read_run_state(latest);
    run.checkpoint_step = state.step;
    run.job = std::move(state.job);
  } catch (const Error& error) {
    run.checkpoint_obstacle = error.what();
  }
}

void read_metrics(const RunFolder& folder, RunHistory& run) {
  std::error_code ignored;
  const bool has_ended_at_best = run.checkpoint_step && fs::exists(folder.checkpoints() / "last", ignored);
  read_log(folder.metrics(), LogKind::metrics, [&](const LogLine& line, const std::string& /*text*/) {
    RunHistory::Split& split = run.splits[line.split];
    for (const auto& [name, value] : line.values) {
      const auto [entry, is_new] = split.curves.try_emplace(name);
      if (is_new) {
        split.names.push_back(name);
      }
      entry->second.add(line.step, value);
    }
    const bool is_past_best =
        has_ended_at_best && line.split == "validation" && line.step > *run.checkpoint_step;
    if (!is_past_best) {
      split.result = line;
    }
  });
}

void read_timings(const fs::path& file, RunHistory& run) {
  std::vector<double> rates;
  read_log(file, LogKind::timing, [&](const LogLine& line, const std::string& /*text*/) {
    const double rate = line.value_of(TimingLog::kSamplesPerSecond);
    run.throughput.add(line.step, rate);
    run.last_time = line.value_of(TimingLog::kTime);
    if (std::isfinite(rate)) {
      rates.push_back(rate);
    }
  });
  if (!rates.empty()) {
    const auto middle = rates.begin() + count_of(rates) / 2;
    std::ranges::nth_element(rates, middle);
    run.median_throughput = *middle;
  }
}

fs::path full_path(const fs::path& folder) {
  const fs::path path = fs::absolute(folder).lexically_normal();
  return path.has_filename() ? path : path.parent_path();
}

fs::path common_parent(const std::vector<fs::path>& paths) {
  fs::path parent = paths.front().parent_path();
  for (const fs::path& path : paths) {
    const fs::path other = path.parent_path();
    while (std::ranges::mismatch(parent, other).in1 != parent.end()) {
      parent = parent.parent_path();
    }
  }
  return parent;
}

}  // namespace

RunHistory::RunHistory(const fs::path& folder) {
  const RunFolder run_folder(folder);
  std::error_code error;
  require(fs::is_directory(folder, error), "{}: {}; name the folder that `shoal train --out` wrote",
          folder.string(), error ? error.message() : "this is not a folder");
  require(fs::is_regular_file(run_folder.metrics(), error), "{}: this is not a run's folder: {}: {}",
          folder.string(), run_folder.metrics().string(), error ? error.message() : "not a file");
  read_checkpoint(run_folder, *this);
  read_metrics(run_folder, *this);
  read_timings(folder / TimingLog::kFileName, *this);
}

const RunHistory::Split* RunHistory::split(const std::string& split_name) const {
  const auto found = splits.find(split_name);
  return found == splits.end() ? nullptr : &found->second;
}

const Curve* RunHistory::curve(const std::string& split_name, const std::string& figure) const {
  const Split* found = split(split_name);
  if (found == nullptr || !found->curves.contains(figure)) {
    return nullptr;
  }
  const Curve& values = found->curves.at(figure);
  return values.stretches().empty() ? nullptr : &values;
}

std::vector<RunHistory> read_runs(const std::vector<fs::path>& folders) {
  std::vector<RunHistory> runs;
  std::vector<fs::path> paths;
  for (const fs::path& folder : folders) {
    runs.emplace_back(folder);
    paths.push_back(full_path(folder));
  }
  const fs::path parent = common_parent(paths);
  for (std::size_t i = 0; i < runs.size(); ++i) {
    runs[i].name = paths[i].lexically_relative(parent).string();
  }
  return runs;
}

std::vector<std::string> figures_of(const std::vector<RunHistory>& runs, const std::string& split) {
  std::vector<std::string> names;
  std::set<std::string> seen;
  for (const RunHistory& run : runs) {
    if (const RunHistory::Split* found = run.split(split)) {
      std::ranges::copy_if(found->names, std::back_inserter(names),
                           [&](const std::string& name) { return seen.insert(name).second; });
    }
  }
  return names;
}

}  // namespace shoal::report
