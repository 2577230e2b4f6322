#pragma once

#include <filesystem>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "shoal/framework/base.h"
#include "shoal/io/durable_file.h"

namespace shoal {

// A run's metrics.jsonl: one JSON object a line, `step` and `split` first. For one rank to use.
class MetricLog {
 public:
  // Makes the file, or drops from it in one step the lines past `keep_through_step` and what a crash tore,
  // so that a resumed run repeats no step. Any other line that is not ours is an InputError.
  MetricLog(std::filesystem::path file, Index keep_through_step);

  static std::string format_line(Index step, std::string_view split,
                                 const std::vector<std::pair<std::string, double>>& values);

  // The line is in the file when this returns. JSON has no infinity or NaN: they become null.
  void write(Index step, std::string_view split, const std::vector<std::pair<std::string, double>>& values);

  bool has(Index step, std::string_view split) const;
  // The latest line of a split, also one from before a resume. Empty if there is none.
  std::string last_line(std::string_view split) const;
  // The same for one step, from the file.
  std::string line_of(Index step, std::string_view split) const;
  // Whether that is the file's last line.
  bool ends_with(Index step, std::string_view split) const;

  // Waits for the disk. Called before a checkpoint, it keeps a power cut from leaving a gap in the log.
  void sync();

 private:
  std::filesystem::path file_;
  std::map<std::string, std::string> last_lines_;  // By split.
  std::set<std::pair<Index, std::string>> lines_;
  AppendFile output_;
};

}  // namespace shoal
