#include "shoal/engine/run_report.h"

#include <fmt/format.h>

namespace shoal {

void RunReport::open(const std::filesystem::path& file, Index step, Index last_step, bool progress_bar) {
  log_.emplace(file, step);
  progress_.emplace(stderr, progress_bar, step + 1, last_step);
}

void RunReport::progress(Index step, double loss, Index samples_done) {
  if (progress_) {
    progress_->update(step, loss, samples_done);
  }
}

void RunReport::note(std::string_view line) {
  if (progress_) {
    progress_->note(line);
  }
}

std::string RunReport::last_line(Index step, std::string_view split) const {
  const std::string line = log_ ? log_->last_line(split) : "";
  return line.empty() ? MetricLog::format_line(step, split, {}) : line;
}

std::string RunReport::line_of(Index step, std::string_view split) const {
  const std::string line = log_ ? log_->line_of(step, split) : "";
  return line.empty() ? MetricLog::format_line(step, split, {}) : line;
}

void RunReport::training(Index step, const Metrics& metrics, const std::vector<std::string>& warnings) {
  on_first_rank(ranks_, [&] {
    log_->write(step, "train", metrics);
    for (const std::string& warning : warnings) {
      note("shoal: warning: " + warning);
    }
  });
}

void RunReport::evaluation(Index step, std::string_view split, const Metrics& metrics, Write write) {
  on_first_rank(ranks_, [&] {
    const bool is_there = write == Write::unless_last ? log_->ends_with(step, split) : log_->has(step, split);
    if (write == Write::always || !is_there) {
      log_->write(step, split, metrics);
    }
    std::string line = fmt::format("{} at step {}:", split, step);
    for (std::size_t i = 0; i < 3 && i < metrics.size(); ++i) {
      line += fmt::format("  {} {:.4f}", metrics[i].first, metrics[i].second);
    }
    note(line);
  });
}

void RunReport::sync() {
  on_first_rank(ranks_, [&] { log_->sync(); });
}

}  // namespace shoal
