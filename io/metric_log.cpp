#include "shoal/io/metric_log.h"

#include <nlohmann/json.hpp>

#include <cmath>
#include <fstream>
#include <optional>

#include "shoal/framework/error.h"
#include "shoal/io/valid_utf8.h"

namespace shoal {
namespace {

namespace fs = std::filesystem;

using LineKey = std::pair<Index, std::string>;

std::string json_string(std::string_view text) {
  return nlohmann::json(to_valid_utf8(text)).dump();
}

std::optional<LineKey> key_of(const std::string& line) {
  const auto object = nlohmann::json::parse(line, nullptr, /*allow_exceptions=*/false);
  const auto step = object.find("step");
  const auto split = object.find("split");
  if (step == object.end() || !step->is_number_integer() || split == object.end() || !split->is_string()) {
    return std::nullopt;
  }
  return LineKey(step->get<Index>(), split->get<std::string>());
}

// Leaves `file` with its whole lines through `last_step`, and returns their keys. Notes each split's last
// line.
std::set<LineKey> trim(const fs::path& file, Index last_step,
                       std::map<std::string, std::string>& last_lines) {
  std::set<LineKey> keys;
  std::error_code ignored;
  if (!fs::is_regular_file(file, ignored)) {
    return keys;
  }
  std::ifstream input(file, std::ios::binary);
  std::string kept;
  std::string line;
  bool changed = false;
  for (Index number = 1; std::getline(input, line); ++number) {
    const bool unfinished = input.eof();
    // After a power cut, what was not synced may read as zeros.
    const bool zeroed = line.find('\0') != std::string::npos;
    const bool blank = line.find_first_not_of(" \t\r") == std::string::npos;
    const std::optional<LineKey> key = zeroed ? std::nullopt : key_of(line);
    require(key || unfinished || zeroed || blank,
            "{}:{}: not a JSON object with a `step` and a `split`; mend or remove the line", file.string(),
            number);
    const bool keep = key && key->first <= last_step;
    if (keep) {
      keys.insert(*key);
      last_lines[key->second] = line;
      kept += line + '\n';
    }
    changed = changed || !keep || unfinished;
  }
  ensure(input.eof() && !input.bad(), "{}: cannot read the file", file.string());
  if (changed) {
    replace_file(fs::canonical(file), kept);
  }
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
