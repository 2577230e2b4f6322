#pragma once

#include <optional>

#include "shoal/comm/communicator.h"
#include "shoal/engine/metrics.h"
#include "shoal/engine/run_observer.h"
#include "shoal/io/metric_log.h"
#include "shoal/io/progress.h"
#include "shoal/io/tensorboard_log.h"
#include "shoal/io/timing_log.h"

namespace shoal {

// What a run tells, in its logs and on standard error. The first rank does the writing.
class RunReport {
 public:
  // The observer is optional, and hears of each line of metrics.
  RunReport(Communicator& ranks, RunObserver* observer) : ranks_(ranks), observer_(observer) {}

  // On the first rank alone, before anything else. The run has done `step` steps. `file` is the metric log,
  // and the other logs go beside it.
  void open(const std::filesystem::path& file, Index step, Index last_step, bool progress_bar);

  // These do not communicate, and do nothing on the other ranks.
  void progress(Index step, double loss, Index samples_done);
  void note(std::string_view line);
  // Of a split, or of one step of it. With no such line in the log, one without metrics.
  std::string last_line(Index step, std::string_view split) const;
  std::string line_of(Index step, std::string_view split) const;

  // The rest is collective.
  // Its throughput counts the samples that `progress` was last told of.
  void training(Index step, const Metrics& metrics, const std::vector<std::string>& warnings);
  // A resumed run may have the line already.
  enum class Write : std::uint8_t { always, unless_present, unless_last };
  void evaluation(Index step, std::string_view split, const Metrics& metrics, Write write);
  void sync();

 private:
  void write_line(Index step, std::string_view split, const Metrics& metrics);

  Communicator& ranks_;
  RunObserver* observer_;
  std::optional<MetricLog> log_;
  std::optional<TimingLog> timings_;
  std::optional<TensorBoardLog> tensorboard_;
  std::optional<Progress> progress_;
  Index samples_done_ = 0;
};

}  // namespace shoal
