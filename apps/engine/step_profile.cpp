#include "shoal/engine/step_profile.h"

#include <nlohmann/json.hpp>

#include <algorithm>

#include "shoal/io/durable_file.h"

namespace shoal {
namespace {

using Json = nlohmann::json;
using Record = Profiler::Record;

constexpr Index kWarmUpSteps = 10;
constexpr Index kSteps = 20;
constexpr int kMostTracedRanks = 64;

constexpr std::array<const char*, 1 + kStreamCount> kLanes{
    "host",        "main stream", "weights, even", "weights, odd", "tables", "grouping",
    "collectives", "pipeline",    "routing",       "bus",          "census"};

// In the trace event format, which counts microseconds.
Json events_of(const std::vector<Record>& records, int rank) {
  const auto naming = [rank](const char* what, int lane, const std::string& name) {
    return Json{{"ph", "M"}, {"name", what}, {"pid", rank + 1}, {"tid", lane}, {"args", {{"name", name}}}};
  };
  Json events = Json::array({naming("process_name", 0, fmt::format("rank {}", rank))});
  std::array<bool, kLanes.size()> is_named{};
  for (const Record& record : records) {
    const int lane = record.lane - Profiler::kHostLane;
    const int thread = (rank + 1) * 100 + lane;
    if (!std::exchange(is_named.at(lane), true)) {
      events.push_back(naming("thread_name", thread, kLanes.at(lane)));
    }
    events.push_back({{"ph", "X"},
                      {"name", record.name},
                      {"cat", name_of(record.kind)},
                      {"pid", rank + 1},
                      {"tid", thread},
                      {"ts", record.begin * 1e6},
                      {"dur", (record.end - record.begin) * 1e6},
                      {"args", {{"own_us", record.own * 1e6}}}});
  }
  return events;
}

// Milliseconds a step, by kind and name.
class Summary {
 public:
  void add_rank(const Json& events, Index steps) {
    std::map<Key, double> sums;
    for (const Json& event : events) {
      if (event["ph"] == "X") {
        const bool is_step = event["cat"] == name_of(Span::Kind::step);
        sums[{event["cat"], event["name"]}] +=
            (is_step ? event["dur"] : event["args"]["own_us"]).get<double>() / 1e3 /
            static_cast<double>(steps);
      }
    }
    for (const auto& [key, milliseconds] : sums) {
      Line& line = lines_[key];
      line.sum += milliseconds;
      line.most = std::max(line.most, milliseconds);
    }
    ++ranks_;
  }

  std::string text() const {
    std::vector<std::pair<Key, Line>> sorted(lines_.begin(), lines_.end());
    std::ranges::sort(sorted, std::greater<>(), [](const auto& entry) { return entry.second.sum; });
    std::string text = fmt::format("  {:>10} {:>10}  {:<10}  {}", "mean ms", "most ms", "kind", "name");
    for (const auto& [key, line] : sorted) {
      text += fmt::format("\n  {:10.3f} {:10.3f}  {:<10}  {}", line.sum / ranks_, line.most, key.first,
                          key.second);
    }
    return text;
  }

 private:
  using Key = std::pair<std::string, std::string>;
  struct Line {
    double sum = 0;
    double most = 0;
  };

  std::map<Key, Line> lines_;
  int ranks_ = 0;
};

// On the first rank, the text of rank `from`.
std::string fetch_text(Communicator& ranks, std::string text, int from) {
  Index bytes = count_of(text);
  const auto pass = [&](void* data, Index length) {
    const std::array transfer{Transfer{ranks.rank() == 0 ? from : 0, data, length}};
    ranks.rank() == 0 ? ranks.exchange({}, transfer) : ranks.exchange(transfer, {});
  };
  pass(&bytes, sizeof(bytes));
  text.resize(bytes);
  pass(text.data(), bytes);
  return text;
}

}  // namespace

StepProfile::StepProfile(Context& context, std::filesystem::path trace, Index step, Index last_step)
    : context_(context),
      trace_(std::move(trace)),
      first_step_(step + 1 + std::clamp<Index>((last_step - step) / 2, 0, kWarmUpSteps)),
      last_step_(first_step_ + kSteps - 1) {}

void StepProfile::begin(Index step) {
  if (step == first_step_) {
    // Each rank counts time from here.
    context_.await();
    barrier(context_.ranks());
    profiler_.emplace(context_.device());
  }
}

std::string StepProfile::end(Index step, bool is_last) {
  if (!profiler_ || (step < last_step_ && !is_last)) {
    return {};
  }
  Communicator& ranks = context_.ranks();
  context_.await();
  const Json mine = events_of(profiler_->records(), ranks.rank());
  profiler_.reset();
  if (ranks.rank() != 0) {
    fetch_text(ranks, mine.dump(), ranks.rank());
  }
  Summary summary;
  Json traced = Json::array();
  for (int rank = 0; ranks.rank() == 0 && rank < ranks.size(); ++rank) {
    const Json events = rank == 0 ? mine : Json::parse(fetch_text(ranks, {}, rank));
    summary.add_rank(events, step - first_step_ + 1);
    if (rank < kMostTracedRanks) {
      traced.insert(traced.end(), events.begin(), events.end());
    }
  }
  on_first_rank(ranks, [&] { replace_file(trace_, Json{{"traceEvents", traced}}.dump() + "\n"); });
  return fmt::format("profile of steps {} to {}, for one step, over the ranks; the trace is {}\n{}",
                     first_step_, step, trace_.string(), summary.text());
}

}  // namespace shoal
