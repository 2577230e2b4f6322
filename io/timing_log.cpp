#include "shoal/io/timing_log.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "shoal/io/log_lines.h"

namespace shoal {
namespace {

using Seconds = std::chrono::duration<double>;

Timing timing_of(const LogLine& line) {
  return {line.value_of(TimingLog::kTime), line.value_of(TimingLog::kSamplesPerSecond)};
}

std::map<Index, Timing> trim(const std::filesystem::path& file, Index last_step) {
  std::map<Index, Timing> lines;
  trim_log(file, LogKind::timing, last_step,
           [&](const LogLine& line, const std::string& /*text*/) { lines[line.step] = timing_of(line); });
  return lines;
}

}  // namespace

TimingLog::TimingLog(const std::filesystem::path& file, Index keep_through_step)
    : lines_(trim(file, keep_through_step)), output_(file) {}

void TimingLog::write(Index step, Index samples_done) {
  // Never 0, so that the rate is a number.
  const auto now = std::max(Steady::now(), last_moment_ + Steady::duration(1));
  const Seconds elapsed = now - std::exchange(last_moment_, now);
  const Seconds time = opened_at_.time_since_epoch() + (now - first_moment_);
  const auto samples = static_cast<double>(samples_done - std::exchange(last_samples_done_, samples_done));

  const std::string text = fmt::format(R"({{"step":{},"{}":{:.6f},"{}":{:.7g}}})", step, kTime, time.count(),
                                       kSamplesPerSecond, samples / elapsed.count());
  output_.append(text + "\n");
  // Rounded as a resumed run will read it.
  lines_[step] = timing_of(parse_log_line(text, LogKind::timing).value());
}

Timing TimingLog::at(Index step) const {
  const auto after = lines_.upper_bound(step);
  if (after == lines_.begin()) {
    return {};
  }
  const auto& [found_step, timing] = *std::prev(after);
  return found_step == step ? timing : Timing{.time = timing.time};
}

}  // namespace shoal
