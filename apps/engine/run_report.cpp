#include "shoal/engine/run_report.h"

#include <fmt/format.h>

namespace shoal {

void RunReport::open(const std::filesystem::path& file, Index step, Index last_step, bool progress_bar) {
  log_.emplace(file, step);
  timings_.emplace(file.parent_path() / TimingLog::kFileName, step);
  tensorboard_.emplace(file.parent_path() / "tensorboard", file, *timings_);
  progress_.emplace(stderr, progress_bar, step + 1, last_step);
}

void RunReport::progress(Index step, double loss, Index samples_done) {
  samples_done_ = samples_done;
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
    timings_->write(step, samples_done_);
    write_line(step, "train", metrics);
    for (const std::string& warning : warnings) {
      note("shoal: warning: " + warning);
    }
  });
  if (observer_ != nullptr) {
    observer_->measured(MetricLog::format_line(step, "train", metrics));
  }
}

void RunReport::evaluation(Index step, std::string_view split, const Metrics& metrics, Write write) {
  on_first_rank(ranks_, [&] {
    const bool is_there = write == Write::unless_last ? log_->ends_with(step, split) : log_->has(step, split);
    if (write == Write::always || !is_there) {
      write_line(step, split, metrics);
    }
    std::string line = fmt::format("{} at step {}:", split, step);
    for (std::size_t i = 0; i < 3 && i < metrics.size(); ++i) {
      line += fmt::format("  {} {:.4f}", metrics[i].first, metrics[i].second);
    }
    note(line);
  });
  if (observer_ != nullptr) {
    observer_->measured(MetricLog::format_line(step, split, metrics));
  }
}

void RunReport::sync() {
  on_first_rank(ranks_, [&] {
    log_->sync();
    timings_->sync();
  });
}

void RunReport::write_line(Index step, std::string_view split, const Metrics& metrics) {
  log_->write(step, split, metrics);
  // As a resumed run will read it, so that it finds the event file right.
  tensorboard_->write(parse_log_line(log_->last_line(split), LogKind::metrics).value());
}

}  // namespace shoal
