#pragma once

#include <chrono>
#include <filesystem>
#include <limits>
#include <map>

#include "shoal/framework/base.h"
#include "shoal/io/durable_file.h"

namespace shoal {

struct Timing {
  double time = 0;  // Unix seconds.
  double samples_per_second = std::numeric_limits<double>::quiet_NaN();
};

// A run's timing.jsonl: when each train line was written. It stands apart from metrics.jsonl so that runs
// can be compared bit for bit. For one rank to use.
class TimingLog {
 public:
  static constexpr const char* kFileName = "timing.jsonl";
  static constexpr const char* kTime = "time";
  static constexpr const char* kSamplesPerSecond = "samples_per_second";

  // Makes the file, or drops its lines past `keep_through_step`. The first line is timed from here.
  TimingLog(const std::filesystem::path& file, Index keep_through_step);

  // `samples_done` counts over all ranks, from this process's start.
  void write(Index step, Index samples_done);
  void sync() { output_.sync(); }

  // Of that step's line. If it has none, there is only a time: that of the line before, or else 0.
  Timing at(Index step) const;

 private:
  using Steady = std::chrono::steady_clock;

  std::map<Index, Timing> lines_;
  AppendFile output_;
  // The system's clock may be set back, so it is read just once.
  std::chrono::system_clock::time_point opened_at_ = std::chrono::system_clock::now();
  Steady::time_point first_moment_ = Steady::now();
  Steady::time_point last_moment_ = first_moment_;
  Index last_samples_done_ = 0;
};

}  // namespace shoal
