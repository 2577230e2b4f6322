#include "shoal/framework/options_tree.h"

#include <fmt/core.h>

#include <algorithm>

#include "shoal/framework/wording.h"

namespace shoal::options_tree {
namespace {

constexpr std::size_t kLongestShown = 60;

}  // namespace

ValuePtr make_value(Content content, std::shared_ptr<const Source> source, int line) {
  auto value = std::make_shared<Value>();
  value->content = std::move(content);
  value->source = std::move(source);
  value->line = line;
  return value;
}

ValuePtr find(const Value& table, std::string_view key) {
  const auto* entries = table.as<Table>();
  if (entries == nullptr) {
    return nullptr;
  }
  const auto entry = entries->find(key);
  return entry == entries->end() ? nullptr : entry->second;
}

bool is_array_of_tables(const Value& value) {
  const auto* members = value.as<List>();
  const auto is_table = [](const ValuePtr& member) {
    return member->as<Table>() != nullptr;
  };
  return members != nullptr && !members->empty() && std::all_of(members->begin(), members->end(), is_table);
}

std::string name_of(const Value& member) {
  const ValuePtr name = find(member, "name");
  return name != nullptr && name->as<std::string>() != nullptr ? *name->as<std::string>() : "";
}

std::vector<std::string> labels_of(const List& members) {
  std::map<std::string, int> uses;
  for (const ValuePtr& member : members) {
    ++uses[name_of(*member)];
  }
  std::vector<std::string> labels;
  for (const ValuePtr& member : members) {
    const std::string name = name_of(*member);
    const bool picks_it = uses[name] == 1 && name.find_first_not_of("0123456789") != std::string::npos;
    labels.push_back(picks_it ? name : std::to_string(labels.size()));
  }
  return labels;
}

std::string dotted(std::string_view path, std::string_view key) {
  return path.empty() ? key_toml(key) : fmt::format("{}.{}", path, key_toml(key));
}

std::string place_of(const Value& value, std::string_view path) {
  if (value.source->is_command_line) {
    return fmt::format("--set {}", path);
  }
  std::string place = value.source->name;
  if (value.line > 0) {
    place += fmt::format(":{}", value.line);
  }
  if (!place.empty() && !path.empty()) {
    place += ": ";
  }
  return place.append(path);
}

std::string describe(const Value& value) {
  if (value.as<Table>() != nullptr) {
    return "a table";
  }
  if (value.as<List>() != nullptr) {
    return is_array_of_tables(value) ? "an array of tables" : "a list";
  }
  if (const auto* text = value.as<std::string>()) {
    return "the string " + string_toml(shortened(*text, kLongestShown));
  }
  if (value.as<Index>() != nullptr) {
    return "the integer " + inline_toml(value);
  }
  if (value.as<double>() != nullptr) {
    return "the number " + inline_toml(value);
  }
  if (value.as<bool>() != nullptr) {
    return "the boolean " + inline_toml(value);
  }
  return "the date or time " + inline_toml(value);
}

}  // namespace shoal::options_tree
