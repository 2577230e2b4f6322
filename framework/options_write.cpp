// From the tree to TOML text.
#include <fmt/format.h>

#include <algorithm>

#include "shoal/framework/options_tree.h"

namespace shoal::options_tree {
namespace {

struct InlineWriter {
  std::string operator()(bool flag) const { return flag ? "true" : "false"; }
  std::string operator()(Index integer) const { return std::to_string(integer); }
  std::string operator()(const std::string& text) const { return string_toml(text); }
  std::string operator()(const DateOrTime& moment) const { return moment.toml; }

  std::string operator()(double number) const {
    const std::string shortest = fmt::format("{}", number);
    const bool reads_as_integer = shortest.find_first_not_of("-0123456789") == std::string::npos;
    return reads_as_integer ? shortest + ".0" : shortest;
  }

  std::string operator()(const List& members) const {
    std::vector<std::string> parts;
    for (const ValuePtr& member : members) {
      parts.push_back(inline_toml(*member));
    }
    return fmt::format("[{}]", fmt::join(parts, ", "));
  }

  std::string operator()(const Table& entries) const {
    std::vector<std::string> parts;
    for (const auto& [key, entry] : entries) {
      parts.push_back(fmt::format("{} = {}", key_toml(key), inline_toml(*entry)));
    }
    return fmt::format("{{{}}}", fmt::join(parts, ", "));
  }
};

bool has_own_section(const Value& value) {
  return value.as<Table>() != nullptr || is_array_of_tables(value);
}

// A table that holds only sections is implied by them.
bool needs_header(const Table& entries) {
  const auto is_section = [](const auto& entry) {
    return has_own_section(*entry.second);
  };
  return entries.empty() || !std::all_of(entries.begin(), entries.end(), is_section);
}

void write_header(std::string_view header, std::string& toml) {
  toml += fmt::format("{}{}\n", toml.empty() ? "" : "\n", header);
}

void write_table(const Table& entries, std::string_view path, std::string& toml) {
  for (const auto& [key, entry] : entries) {
    if (!has_own_section(*entry)) {
      toml += fmt::format("{} = {}\n", key_toml(key), inline_toml(*entry));
    }
  }
  for (const auto& [key, entry] : entries) {
    const std::string inner_path = dotted(path, key);
    if (const auto* inner = entry->as<Table>()) {
      if (needs_header(*inner)) {
        write_header(fmt::format("[{}]", inner_path), toml);
      }
      write_table(*inner, inner_path, toml);
    } else if (is_array_of_tables(*entry)) {
      for (const ValuePtr& member : *entry->as<List>()) {
        write_header(fmt::format("[[{}]]", inner_path), toml);
        write_table(*member->as<Table>(), inner_path, toml);
      }
    }
  }
}

}  // namespace

std::string string_toml(std::string_view text) {
  std::string escaped;
  for (const char letter : text) {
    if (letter == '"' || letter == '\\') {
      escaped += '\\';
    }
    escaped += letter;
  }
  return fmt::format("\"{}\"", printable(escaped));
}

std::string key_toml(std::string_view key) {
  constexpr std::string_view kBare = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-";
  const bool bare = !key.empty() && key.find_first_not_of(kBare) == std::string_view::npos;
  return bare ? std::string(key) : string_toml(key);
}

std::string inline_toml(const Value& value) {
  return std::visit(InlineWriter(), value.content);
}

}  // namespace shoal::options_tree

namespace shoal {

std::string Options::to_toml() const {
  std::string toml;
  options_tree::write_table(node_->entries(), "", toml);
  return toml;
}

}  // namespace shoal
