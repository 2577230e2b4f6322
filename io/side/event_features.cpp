#include "shoal/io/side/event_features.h"

#include <fmt/core.h>

#include <algorithm>

namespace shoal {
namespace {

std::vector<Id> keys_of(std::span<const TokenRun> runs, std::string_view on, Index tokens) {
  const bool is_user = on == "user";
  const Index ahead = on == "next_item" ? 1 : 0;
  std::vector<Id> keys;
  keys.reserve(tokens);
  for (const TokenRun& run : runs) {
    for (Index event = 0; event < run.events.count; ++event) {
      keys.push_back(is_user ? run.user : run.events.item(event + ahead));
    }
  }
  return keys;
}

}  // namespace

EventFeatures::EventFeatures(const RowFormat& format, const RowFinisher::MomentsOf& saved)
    : format_(format),
      values_(format_),
      sides_(read_side_tables(format)),
      statistics_(statistics_of(sides_)),
      finisher_(saved ? RowFinisher(format, saved) : RowFinisher(format, statistics_)) {}

void EventFeatures::describe(std::span<const TokenRun> runs, RowBlock& block) const {
  if (block.columns.empty()) {
    block = format_.empty_block();
  }
  block.clear();
  for (const TokenRun& run : runs) {
    block.rows += run.events.count;
    for (Index event = 0; event < run.events.count; ++event) {
      values_.append(run.events.values(event), event >= run.events.count - run.candidates, block);
    }
  }
  for (const SideTable& side : sides_) {
    side.join(keys_of(runs, side.spec().on, block.rows), block);
  }
  finisher_.finish(block);
}

std::vector<std::string> EventFeatures::warnings(std::span<const Id> users, std::span<const Id> items) const {
  std::vector<std::string> all;
  for (const SideTable& side : sides_) {
    all.insert(all.end(), side.warnings().begin(), side.warnings().end());
    const bool of_users = side.spec().on == "user";
    const std::span<const Id> ids = of_users ? users : items;
    const Index absent = std::ranges::count_if(ids, [&](Id id) { return !side.has(id); });
    if (absent > 0) {
      all.push_back(
          side.absence_warning(absent, fmt::format("{} {}", ids.size(), of_users ? "users" : "items")));
    }
  }
  return all;
}

}  // namespace shoal
