#include "shoal/io/metric_log.h"

#include <nlohmann/json.hpp>

#include <cmath>
#include <fstream>
#include <optional>

#include "shoal/framework/error.h"
#include "shoal/io/log_lines.h"
#include "shoal/io/valid_utf8.h"

namespace shoal {
namespace {

namespace fs = std::filesystem;

using LineKey = std::pair<Index, std::string>;

std::string json_string(std::string_view text) {
  return nlohmann::json(to_valid_utf8(text)).dump();
}

std::optional<LineKey> key_of(const std::string& text) {
  const std::optional<LogLine> line = parse_log_line(text, LogKind::metrics);
  return line ? std::optional(LineKey(line->step, line->split)) : std::nullopt;
}

// Returns the keys of the lines that stay, and notes each split's last line.
std::set<LineKey> trim(const fs::path& file, Index last_step,
                       std::map<std::string, std::string>& last_lines) {
  std::set<LineKey> keys;
  trim_log(file, LogKind::metrics, last_step, [&](const LogLine& line, const std::string& text) {
    keys.emplace(line.step, line.split);
    last_lines[line.split] = text;
  });
  return keys;
}

template <class Predicate>
std::string last_of(const fs::path& file, Predicate is_wanted) {
  std::ifstream input(file, std::ios::binary);
  std::string last;
  for (std::string line; std::getline(input, line);) {
    if (is_wanted(line)) {
      last = line;
    }
  }
  return last;
}

}  // namespace

MetricLog::MetricLog(fs::path file, Index keep_through_step)
    : file_(file), lines_(trim(file, keep_through_step, last_lines_)), output_(std::move(file)) {}

std::string MetricLog::format_line(Index step, std::string_view split,
                                   const std::vector<std::pair<std::string, double>>& values) {
  std::string line = fmt::format(R"({{"step":{},"split":{})", step, json_string(split));
  std::set<std::string_view> names{"step", "split"};
  for (const auto& [name, value] : values) {
    ensure(names.insert(name).second, "metric '{}' is given twice", name);
    line +=
        fmt::format(",{}:{}", json_string(name), std::isfinite(value) ? fmt::format("{}", value) : "null");
  }
  return line + "}";
}

void MetricLog::write(Index step, std::string_view split,
                      const std::vector<std::pair<std::string, double>>& values) {
  const std::string line = format_line(step, split, values);
  output_.append(line + "\n");
  last_lines_[std::string(split)] = line;
  lines_.emplace(step, split);
}

bool MetricLog::has(Index step, std::string_view split) const {
  return lines_.contains({step, std::string(split)});
}

std::string MetricLog::last_line(std::string_view split) const {
  const auto found = last_lines_.find(std::string(split));
  return found == last_lines_.end() ? "" : found->second;
}

std::string MetricLog::line_of(Index step, std::string_view split) const {
  return last_of(file_, [&](const std::string& line) { return key_of(line) == LineKey(step, split); });
}

bool MetricLog::ends_with(Index step, std::string_view split) const {
  return key_of(last_of(file_, [](const std::string& /*line*/) { return true; })) == LineKey(step, split);
}

void MetricLog::sync() {
  output_.sync();
}

}  // namespace shoal
