#include "shoal/comm/roll_call.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <fstream>
#include <map>
#include <set>

#include "shoal/comm/rank_texts.h"

namespace shoal {
namespace {

namespace fs = std::filesystem;
using State = RankNote::State;
using Groups = std::map<std::string, std::vector<int>>;

constexpr std::size_t kMostListed = 8;

std::string listed(std::vector<std::string> items, std::string_view separator) {
  if (items.size() > kMostListed) {
    items.resize(kMostListed);
    items.emplace_back("and more");
  }
  return fmt::format("{}", fmt::join(items, separator));
}

std::string name_with_hosts(const std::vector<int>& ranks, std::span<const std::string> hosts) {
  std::set<std::string> names;
  for (const int rank : ranks) {
    names.insert(hosts[rank]);
  }
  return fmt::format("{} on {}", name_ranks(ranks), listed({names.begin(), names.end()}, ", "));
}

}  // namespace

void RollCall::open() const {
  std::error_code ignored;
  fs::create_directories(folder_, ignored);
}

void RollCall::close() const {
  std::error_code ignored;
  fs::remove_all(folder_, ignored);
}

bool RollCall::is_open() const {
  std::error_code ignored;
  return fs::is_directory(folder_, ignored);
}

void RollCall::answer(const RankNote& note) const {
  const fs::path draft = folder_ / fmt::format("draft-{}", rank_);
  std::ofstream(draft) << fmt::format("{} {} {}\n", note.stamp, static_cast<int>(note.state), note.doing);
  std::error_code ignored;
  fs::rename(draft, folder_ / fmt::format("rank-{}", rank_), ignored);
}

RankNotes RollCall::read() const {
  RankNotes notes(ranks_);
  for (int rank = 0; rank < ranks_; ++rank) {
    std::ifstream file(folder_ / fmt::format("rank-{}", rank));
    RankNote note;
    int state = 0;
    if (file >> note.stamp >> state >> std::ws && std::getline(file, note.doing)) {
      note.state = static_cast<State>(std::clamp(state, 0, static_cast<int>(State::working)));
      notes[rank] = note;
    }
  }
  return notes;
}

bool RollCall::take_the_word() const {
  std::error_code error;
  return fs::create_directory(folder_ / "spoken", error) || error;
}

std::optional<std::string> find_the_missing(const RankNotes& earlier, const RankNotes& later,
                                            std::span<const std::string> hosts) {
  std::vector<int> silent;
  std::map<State, Groups> groups;
  for (int rank = 0; rank < count_of(later); ++rank) {
    const std::optional<RankNote>& before = earlier[rank];
    const std::optional<RankNote>& note = later[rank];
    if (!note || (before && before->stamp == note->stamp)) {
      silent.push_back(rank);
    } else {
      const bool was_working = before && before->state == State::working;
      groups[was_working ? State::working : note->state][note->doing].push_back(rank);
    }
  }
  if (count_of(silent) == count_of(later)) {
    return "the run's folder cannot be written, so the missing rank is not known";
  }
  std::vector<std::string> findings;
  if (!silent.empty()) {
    findings.push_back(
        fmt::format("missing: {}, with no sign of life (stopped, or cut off from the run's folder)",
                    name_with_hosts(silent, hosts)));
  }
  for (const auto& [doing, ranks] : groups[State::stalled]) {
    findings.push_back(fmt::format("missing: {}, stuck {}", name_with_hosts(ranks, hosts), doing));
  }
  if (!findings.empty()) {
    return listed(findings, "; ");
  }
  if (!groups[State::working].empty()) {
    return {};
  }
  for (const auto& [doing, ranks] : groups[State::waiting]) {
    findings.push_back(fmt::format("{} {}", name_with_hosts(ranks, hosts), doing));
  }
  return "every rank is alive and waits, so a link or a GPU has failed: " + listed(findings, "; ");
}

std::string name_ranks(const std::vector<int>& ranks) {
  return fmt::format("rank{} {}", ranks.size() == 1 ? "" : "s", listed(runs_of(ranks), ", "));
}

}  // namespace shoal
