#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>

#include "shoal/io/durable_file.h"
#include "shoal/io/log_lines.h"
#include "shoal/io/timing_log.h"

namespace shoal {

// A run's event file for TensorBoard. Its bytes follow from the metric log and the timing log alone, so it
// needs no syncing and no repair: where it differs from them, it is made again. For one rank to use.
class TensorBoardLog {
 public:
  // Both logs have been trimmed. A file that agrees with them is left as it is.
  TensorBoardLog(std::filesystem::path folder, std::filesystem::path metric_log, const TimingLog& timings);

  // Of the line that the metric log has just got. It replaces its split's lines of that and later steps.
  void write(const LogLine& line);

 private:
  struct Record {
    std::string split;
    Index step = 0;
    std::string bytes;
  };

  // Notes the line's step, and tells whether its split had not got that far.
  bool advances(const LogLine& line);
  std::string record_of(const LogLine& line) const;
  void match_logs();

  std::filesystem::path folder_;
  std::filesystem::path metric_log_;
  const TimingLog& timings_;
  std::map<std::string, Index> last_steps_;  // By split.
  std::optional<AppendFile> output_;
};

}  // namespace shoal
