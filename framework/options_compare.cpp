// How two jobs differ. Throughout, a null value is an absent one.
#include <fmt/format.h>

#include <cmath>

#include "shoal/framework/options_tree.h"

namespace shoal {

using options_tree::dotted;
using options_tree::find;
using options_tree::inline_toml;
using options_tree::is_array_of_tables;
using options_tree::labels_of;
using options_tree::List;
using options_tree::string_toml;
using options_tree::Table;
using options_tree::Value;
using options_tree::ValuePtr;

namespace {

using Differences = std::vector<Options::Difference>;

// One text for all the spellings that getters read alike.
std::string canonical(const Value& value) {
  if (const auto* members = value.as<List>()) {
    std::vector<std::string> parts;
    for (const ValuePtr& member : *members) {
      parts.push_back(member->as<List>() != nullptr ? inline_toml(*member) : canonical(*member));
    }
    return fmt::format("{}", fmt::join(parts, ", "));
  }
  const auto* number = value.as<double>();
  const bool is_whole = number != nullptr && *number == std::trunc(*number);
  return is_whole ? fmt::format("{:.0f}", *number) : inline_toml(value);
}

std::string shown(const ValuePtr& value) {
  return value == nullptr ? "" : inline_toml(*value);
}

ValuePtr entry_of(const ValuePtr& table, std::string_view key) {
  return table == nullptr ? nullptr : find(*table, key);
}

Table members_by_label(const List& members) {
  const std::vector<std::string> labels = labels_of(members);
  Table result;
  for (std::size_t i = 0; i < members.size(); ++i) {
    result.emplace(labels[i], members[i]);
  }
  return result;
}

// The order of the members that `others` has too, as a TOML list.
std::string shared_order(const List& members, const Table& others) {
  std::vector<std::string> shared;
  for (const std::string& label : labels_of(members)) {
    if (others.contains(label)) {
      shared.push_back(string_toml(label));
    }
  }
  return fmt::format("[{}]", fmt::join(shared, ", "));
}

void compare(const ValuePtr& mine, const ValuePtr& theirs, const std::string& path, Differences& found);

void compare_tables(const ValuePtr& mine, const ValuePtr& theirs, const std::string& path,
                    Differences& found) {
  Table either = mine == nullptr ? Table() : *mine->as<Table>();
  if (theirs != nullptr) {
    either.insert(theirs->as<Table>()->begin(), theirs->as<Table>()->end());
  }
  for (const auto& [key, unused] : either) {
    compare(entry_of(mine, key), entry_of(theirs, key), dotted(path, key), found);
  }
}

void compare_arrays(const List& mine, const List& theirs, const std::string& path, Differences& found) {
  const Table my_members = members_by_label(mine);
  const Table their_members = members_by_label(theirs);
  const std::string my_order = shared_order(mine, their_members);
  const std::string their_order = shared_order(theirs, my_members);
  if (my_order != their_order) {
    found.push_back({path, my_order, their_order});
  }
  for (const auto& [label, member] : my_members) {
    if (their_members.contains(label)) {
      compare_tables(member, their_members.at(label), dotted(path, label), found);
    } else {
      found.push_back({dotted(path, label), shown(member), ""});
    }
  }
  for (const auto& [label, member] : their_members) {
    if (!my_members.contains(label)) {
      found.push_back({dotted(path, label), "", shown(member)});
    }
  }
}

void compare(const ValuePtr& mine, const ValuePtr& theirs, const std::string& path, Differences& found) {
  const auto table_or_absent = [](const ValuePtr& value) {
    return value == nullptr || value->as<Table>() != nullptr;
  };
  const bool both_present = mine != nullptr && theirs != nullptr;
  if (table_or_absent(mine) && table_or_absent(theirs)) {
    compare_tables(mine, theirs, path, found);
  } else if (both_present && is_array_of_tables(*mine) && is_array_of_tables(*theirs)) {
    compare_arrays(*mine->as<List>(), *theirs->as<List>(), path, found);
  } else if (!both_present || canonical(*mine) != canonical(*theirs)) {
    found.push_back({path, shown(mine), shown(theirs), mine != nullptr && mine->is_fallback});
  }
}

}  // namespace

std::vector<Options::Difference> Options::differences(const Options& other) const {
  Differences found;
  compare_tables(node_->value, other.node_->value, "", found);
  return found;
}

}  // namespace shoal
