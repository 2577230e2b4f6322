#include "shoal/io/log_lines.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cstring>
#include <fstream>
#include <limits>

#include "shoal/framework/error.h"
#include "shoal/io/durable_file.h"

namespace shoal {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;

constexpr double kNoValue = std::numeric_limits<double>::quiet_NaN();

// Takes the members of the outermost object as the parser meets them, without building a tree.
class LineBuilder final : public Json::json_sax_t {
 public:
  std::optional<LogLine> finish(LogKind kind) && {
    const bool is_whole = has_step_ && (has_split_ || kind == LogKind::timing);
    return is_whole ? std::optional(std::move(line_)) : std::nullopt;
  }

  bool key(std::string& name) override {
    key_ = name;
    return true;
  }

  bool string(std::string& text) override {
    if (depth_ == 1 && key_ == "split") {
      line_.split = text;
      has_split_ = true;
    }
    return true;
  }

  bool number_integer(std::int64_t number) override {
    if (depth_ != 1 || key_ != "step") {
      return add(static_cast<double>(number));
    }
    line_.step = number;
    has_step_ = true;
    return true;
  }

  bool number_unsigned(std::uint64_t number) override {
    const bool fits = number <= std::uint64_t{std::numeric_limits<std::int64_t>::max()};
    return fits ? number_integer(static_cast<std::int64_t>(number)) : add(static_cast<double>(number));
  }

  bool number_float(double number, const std::string& /*spelling*/) override { return add(number); }
  bool null() override { return add(kNoValue); }
  bool boolean(bool /*value*/) override { return true; }
  bool binary(Json::binary_t& /*value*/) override { return true; }
  bool start_object(std::size_t /*members*/) override { return nest(1); }
  bool end_object() override { return nest(-1); }
  bool start_array(std::size_t /*members*/) override { return depth_ > 0 && nest(1); }
  bool end_array() override { return nest(-1); }

  bool parse_error(std::size_t /*place*/, const std::string& /*token*/,
                   const Json::exception& /*error*/) override {
    return false;
  }

 private:
  bool add(double value) {
    if (depth_ == 1) {
      line_.values.emplace_back(key_, value);
    }
    return true;
  }

  bool nest(int levels) {
    depth_ += levels;
    return true;
  }

  LogLine line_;
  std::string key_;
  int depth_ = 0;
  bool has_step_ = false;
  bool has_split_ = false;
};

}  // namespace

double LogLine::value_of(std::string_view name) const {
  const auto found = std::ranges::find(values, name, &std::pair<std::string, double>::first);
  return found == values.end() ? kNoValue : found->second;
}

std::optional<LogLine> parse_log_line(std::string_view text, LogKind kind) {
  LineBuilder builder;
  return Json::sax_parse(text, &builder) ? std::move(builder).finish(kind) : std::nullopt;
}

bool read_log(const fs::path& file, LogKind kind, const LogVisitor& visit) {
  std::error_code ignored;
  if (!fs::is_regular_file(file, ignored)) {
    return true;
  }
  std::ifstream input(file, std::ios::binary);
  ensure(input.is_open(), "{}: cannot read the file: {}", file.string(), std::strerror(errno));
  bool is_clean = true;
  std::string text;
  for (Index number = 1; std::getline(input, text); ++number) {
    const bool unfinished = input.eof();
    // After a power cut, what was not synced may read as zeros.
    const bool zeroed = text.find('\0') != std::string::npos;
    const bool blank = text.find_first_not_of(" \t\r") == std::string::npos;
    const std::optional<LogLine> line = zeroed ? std::nullopt : parse_log_line(text, kind);
    if (line) {
      visit(*line, text);
    } else if (!unfinished && !zeroed && !blank) {
      refuse("{}:{}: not a JSON object with a `step`{}; mend or remove the line", file.string(), number,
             kind == LogKind::metrics ? " and a `split`" : "");
    }
    is_clean = is_clean && line && !unfinished;
  }
  ensure(input.eof() && !input.bad(), "{}: cannot read the file", file.string());
  return is_clean;
}

void trim_log(const fs::path& file, LogKind kind, Index last_step, const LogVisitor& visit) {
  std::string kept;
  bool has_later_lines = false;
  const bool is_clean = read_log(file, kind, [&](const LogLine& line, const std::string& text) {
    if (line.step > last_step) {
      has_later_lines = true;
      return;
    }
    kept += text;
    kept += '\n';
    visit(line, text);
  });
  if (has_later_lines || !is_clean) {
    replace_file(fs::canonical(file), kept);
  }
}

}  // namespace shoal
