#pragma once

#include <optional>

#include "shoal/comm/communicator.h"
#include "shoal/engine/metrics.h"
#include "shoal/io/metric_log.h"
#include "shoal/io/progress.h"

namespace shoal {

// What a run tells, in metrics.jsonl and on standard error. The first rank does the writing.
class RunReport {
 public:
  explicit RunReport(Communicator& ranks) : ranks_(ranks) {}

  // On the first rank alone, before anything else. The run has done `step` steps.
  void open(const std::filesystem::path& file, Index step, Index last_step, bool progress_bar);

  // These do not communicate, and do nothing on the other ranks.
  void progress(Index step, double loss, Index samples_done);
  void note(std::string_view line);
  // Of a split, or of one step of it. With no such line in the log, one without metrics.
  std::string last_line(Index step, std::string_view split) const;
  std::string line_of(Index step, std::string_view split) const;

  // The rest is collective.
  void training(Index step, const Metrics& metrics, const std::vector<std::string>& warnings);
  // A resumed run may have the line already.
  enum class Write : std::uint8_t { always, unless_present, unless_last };
  void evaluation(Index step, std::string_view split, const Metrics& metrics, Write write);
  void sync();

 private:
  Communicator& ranks_;
  std::optional<MetricLog> log_;
  std::optional<Progress> progress_;
};

}  // namespace shoal
