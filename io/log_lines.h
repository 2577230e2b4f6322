// Reading a run's logs, which hold one JSON object a line.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "shoal/framework/base.h"

namespace shoal {

struct LogLine {
  // NaN if the line has no such number.
  double value_of(std::string_view name) const;

  Index step = 0;
  std::string split;
  // The other members that are numbers, or null, which becomes NaN.
  std::vector<std::pair<std::string, double>> values;
};

// Every line has a `step`, and a line of metrics also a `split`.
enum class LogKind : std::uint8_t { metrics, timing };

std::optional<LogLine> parse_log_line(std::string_view text, LogKind kind);

using LogVisitor = std::function<void(const LogLine& line, const std::string& text)>;

// Visits the lines of a file, which may be absent or growing. Passes over blank lines and what a crash tore.
// Any other line that is not of the kind is an InputError. Returns whether the file is whole lines alone.
bool read_log(const std::filesystem::path& file, LogKind kind, const LogVisitor& visit);

// Leaves the file, in one step, with its whole lines through `last_step`, and visits those.
void trim_log(const std::filesystem::path& file, LogKind kind, Index last_step, const LogVisitor& visit);

}  // namespace shoal
