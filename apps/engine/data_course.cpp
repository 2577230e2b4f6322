#include "shoal/engine/data_course.h"

#include <algorithm>
#include <charconv>

#include "shoal/engine/saved_run.h"
#include "shoal/io/file_patterns.h"

namespace shoal {
namespace {

// Names in a checkpoint's run state.
constexpr const char* kEpoch = "epoch";
constexpr const char* kNextSample = "next_sample";
constexpr const char* kUnfinished = "unfinished";
constexpr std::string_view kLeftBehind = "data_until_step.";

constexpr std::size_t kMostLeftBehind = 1000;

std::map<Index, std::int64_t> left_behind_in(const RunState& state) {
  std::map<Index, std::int64_t> fingerprints;
  for (const auto& [name, value] : state.counters) {
    Index step = 0;
    if (name.starts_with(kLeftBehind) &&
        std::from_chars(name.data() + kLeftBehind.size(), name.data() + name.size(), step).ec ==
            std::errc()) {
      fingerprints[step] = value;
    }
  }
  return fingerprints;
}

}  // namespace

DataCourse::Data DataCourse::restore(const RunState& state, const std::string& origin,
                                     const std::vector<JobChange>& changes, bool continues) {
  const auto fingerprint = static_cast<std::int64_t>(facts_.fingerprint);
  const std::int64_t saved = saved_value(state.counters, kFingerprint);
  require(continues || saved == fingerprint,
          "data.train: these are not the {} that {} was trained on; a resumed run keeps its data, and "
          "--continue goes on with new data",
          facts_.noun, origin);
  // Checkpoints from before the counter have the first order.
  const Index order = state.counters.contains(kOrderVersion) ? state.counters.at(kOrderVersion) : 1;
  require(order == facts_.order_version,
          "{} orders its {} by version {}, and this program by version {}; resume with the program that "
          "wrote it",
          origin, facts_.noun, order, facts_.order_version);
  position_ = {saved_value(state.counters, kEpoch), saved_value(state.counters, kNextSample)};
  left_behind_ = left_behind_in(state);
  if (continues) {
    facts_.counters.merge(precedents_in(state));
  }
  if (saved == fingerprint) {
    for (const JobChange& change : changes) {
      require(!change.moves_cut_off(), "{}; a cut-off may move only with new events", change.message);
    }
    return Data::same;
  }
  for (const auto& [step, earlier] : left_behind_) {
    if (earlier == fingerprint) {
      notes_.push_back(
          fmt::format("the run trained on these {} until step {}, and has gone on to others; nothing to do",
                      facts_.noun, step));
      return Data::earlier;
    }
  }
  require(
      !state.counters.contains(kUnfinished) || data_.abandons_unfinished,
      "data.train: {} was saved before the run had finished its earlier data; continue on those first, or "
      "set data.abandon_unfinished = true",
      origin);
  notes_.push_back(fmt::format("continuing on new {}", facts_.noun));
  warn_of_old_files(state, origin);
  left_behind_[state.step] = saved;
  if (left_behind_.size() > kMostLeftBehind) {
    left_behind_.erase(left_behind_.begin());
  }
  position_ = {};
  return Data::next;
}

// One file under the old name has been written anew, but a glob that has grown still holds the old days.
void DataCourse::warn_of_old_files(const RunState& state, const std::string& origin) {
  const std::vector<std::string> earlier = Options::from_text(state.job, origin).table("data").paths("train");
  const std::optional<std::string> shared = first_file_in_both(data_.train, earlier);
  if (shared && expand_file_patterns(data_.train).size() > 1) {
    notes_.push_back(
        fmt::format("shoal: warning: the earlier data.train names {} too, and every file is trained on from "
                    "its start; to train on each once, name only the new ones",
                    printable(*shared)));
  }
}

bool DataCourse::follows_directly(const RunState& later, Index step) const {
  const std::map<Index, std::int64_t> earlier = left_behind_in(later);
  return !earlier.empty() && earlier.rbegin()->first == step &&
         saved_value(later.counters, kFingerprint) == static_cast<std::int64_t>(facts_.fingerprint);
}

void DataCourse::save(RunState& state, bool is_finished) const {
  if (!is_finished) {
    state.counters[kUnfinished] = 1;
  }
  state.counters[kEpoch] = position_.epoch;
  state.counters[kNextSample] = position_.sample;
  state.counters[kOrderVersion] = facts_.order_version;
  state.counters[kFingerprint] = static_cast<std::int64_t>(facts_.fingerprint);
  for (const auto& [step, fingerprint] : left_behind_) {
    state.counters[fmt::format("{}{}", kLeftBehind, step)] = fingerprint;
  }
  state.counters.insert(facts_.counters.begin(), facts_.counters.end());
  state.sums.insert(facts_.sums.begin(), facts_.sums.end());
}

Precedents precedents_in(const RunState& state) {
  Precedents precedents;
  std::ranges::copy_if(state.counters, std::inserter(precedents, precedents.end()),
                       [](const auto& counter) { return counter.first.starts_with("reading."); });
  return precedents;
}

}  // namespace shoal
