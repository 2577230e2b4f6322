#include "shoal/io/side/event_features.h"

#include <fmt/core.h>

#include <algorithm>

namespace shoal {
namespace {

std::vector<Id> distinct(std::span<const EventLog* const> logs, std::vector<Id> EventLog::* member) {
  std::vector<Id> ids;
  for (const EventLog* log : logs) {
    std::vector<Id> both;
    std::ranges::set_union(ids, log->*member, std::back_inserter(both));
    ids = std::move(both);
  }
  return ids;
}

}  // namespace

void TokenIds::clear() {
  users.clear();
  items.clear();
  next_items.clear();
}

void TokenIds::append(Id user, std::span<const Id> events) {
  users.insert(users.end(), events.size() - 1, user);
  items.insert(items.end(), events.begin(), events.end() - 1);
  next_items.insert(next_items.end(), events.begin() + 1, events.end());
}

EventFeatures::EventFeatures(const RowFormat& format, const RowFinisher::MomentsOf& saved)
    : format_(format),
      sides_(read_side_tables(format)),
      statistics_(statistics_of(sides_)),
      finisher_(saved ? RowFinisher(format, saved) : RowFinisher(format, statistics_)) {}

void EventFeatures::describe(const TokenIds& tokens, RowBlock& block) const {
  if (block.columns.empty()) {
    block = format_.empty_block();
  }
  block.clear();
  block.rows = count_of(tokens.items);
  for (const SideTable& side : sides_) {
    const std::string& on = side.spec().on;
    const std::vector<Id>& items = on == "item" ? tokens.items : tokens.next_items;
    side.join(on == "user" ? tokens.users : items, block);
  }
  finisher_.finish(block);
}

std::vector<std::string> EventFeatures::warnings(std::span<const EventLog* const> logs) const {
  std::vector<std::string> all;
  for (const SideTable& side : sides_) {
    all.insert(all.end(), side.warnings().begin(), side.warnings().end());
    const bool of_users = side.spec().on == "user";
    const std::vector<Id> ids = distinct(logs, of_users ? &EventLog::users : &EventLog::catalogue);
    const Index absent = std::ranges::count_if(ids, [&](Id id) { return !side.has(id); });
    if (absent > 0) {
      all.push_back(
          side.absence_warning(absent, fmt::format("{} {}", ids.size(), of_users ? "users" : "items")));
    }
  }
  return all;
}

}  // namespace shoal
