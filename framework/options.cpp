// The typed getters.
#include "shoal/framework/options.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "shoal/framework/error.h"
#include "shoal/framework/options_tree.h"

namespace shoal {

namespace fs = std::filesystem;
using options_tree::Content;
using options_tree::describe;
using options_tree::dotted;
using options_tree::find;
using options_tree::inline_toml;
using options_tree::is_utf8;
using options_tree::List;
using options_tree::make_value;
using options_tree::place_of;
using options_tree::Value;
using options_tree::ValuePtr;

namespace {

// A value that is being read, and its dotted key.
struct Field {
  Value& value;
  std::string path;

  std::string place() const { return place_of(value, path); }

  template <class T>
  T& expect(std::string_view expected) const {
    if (value.as<T>() == nullptr) {
      refuse("{}: expected {}, found {}", place(), expected, describe(value));
    }
    return *value.as<T>();
  }

  // A single value is a list of one.
  std::vector<Field> members() const {
    if (value.as<List>() == nullptr) {
      return {*this};
    }
    std::vector<Field> result;
    for (const ValuePtr& member : *value.as<List>()) {
      result.push_back({*member, path});
    }
    return result;
  }
};

template <class T>
Content content_of(const T& single, const Value& /*table*/) {
  return single;
}

template <class T>
Content content_of(const std::vector<T>& several, const Value& table) {
  List members;
  for (const T& member : several) {
    members.push_back(make_value(member, table.source, table.line));
  }
  return members;
}

template <class T>
Field ask(const Options::Node& node, std::string_view key, const std::optional<T>& fallback) {
  node.value->asked.emplace(key);
  ValuePtr value = find(*node.value, key);
  if (value == nullptr) {
    if (!fallback) {
      node.refuse_missing(key);
    }
    value = node.store_fallback(key, content_of(*fallback, *node.value));
  }
  return {*value, dotted(node.path, key)};
}

template <class T, class Number = Index>
void record(const Options::Node& node, std::string_view key, std::string_view type,
            const std::optional<T>& fallback, Bounds<Number> bounds = {},
            const std::vector<std::string>& choices = {}) {
  if (KeyRecorder::current() == nullptr) {
    return;
  }
  const auto toml_of = [&](const auto& value) {
    return inline_toml(Value{content_of(value, *node.value)});
  };
  constexpr Bounds<Number> kWidest;
  node.record(key, KeyReading{.type = std::string(type),
                              .fallback = fallback ? std::optional(toml_of(*fallback)) : std::nullopt,
                              .low = bounds.low > kWidest.low ? toml_of(bounds.low) : "",
                              .high = bounds.high < kWidest.high ? toml_of(bounds.high) : "",
                              .choices = choices});
}

template <class T>
T within(Bounds<T> bounds, T number, const Field& field) {
  if (number >= bounds.low && number <= bounds.high) {
    return number;
  }
  constexpr Bounds<T> kWidest;
  std::string range = fmt::format("from {} to {}", bounds.low, bounds.high);
  if (bounds.high >= kWidest.high) {
    range = fmt::format("at least {}", bounds.low);
  } else if (bounds.low <= kWidest.low) {
    range = fmt::format("at most {}", bounds.high);
  }
  refuse("{}: must be {}, found {}", field.place(), range, inline_toml(field.value));
}

Index read_integer(const Field& field, Bounds<Index> bounds) {
  return within(bounds, field.expect<Index>("an integer"), field);
}

double read_number(const Field& field, Bounds<double> bounds) {
  const Index* integer = field.value.as<Index>();
  const double number = integer != nullptr ? static_cast<double>(*integer) : field.expect<double>("a number");
  if (!std::isfinite(number)) {
    refuse("{}: expected a finite number, found {}", field.place(), number);
  }
  return within(bounds, number, field);
}

std::string& read_text(const Field& field) {
  // `--set data.train=2024` names a file. It is stored as a string, so that the saved job says the same.
  if (field.value.as<std::string>() == nullptr && field.value.as_typed) {
    field.value.content = *field.value.as_typed;
  }
  return field.expect<std::string>("a string");
}

std::string absolute_path(const std::string& written, const Field& field) {
  require(!written.empty() && written.find('\0') == std::string::npos, "{}: expected a file name, found {}",
          field.place(), describe(field.value));
  fs::path path = written;
  if (written == "~" || written.starts_with("~/")) {
    const char* home = std::getenv("HOME");
    require(home != nullptr && *home != '\0', "{}: cannot expand '~', as HOME is not set", field.place());
    path = home + written.substr(1);
  }

  // The source's folder has no links, so a leading ".." is its parent. A later ".." may follow a link.
  fs::path result = path.is_absolute() ? path.root_path() : field.value.source->folder;
  require(!result.empty(), "{}: is relative to a folder that no longer exists", field.place());
  bool leading = true;
  for (const fs::path& part : path.relative_path()) {
    if (part == ".." && leading) {
      result = result.parent_path();
    } else if (part != ".") {
      result /= part;
      leading = false;
    }
  }
  require(is_utf8(result.string()), "{}: lies in a folder whose name is not valid UTF-8", field.place());
  return result.string();
}

}  // namespace

bool Options::flag(std::string_view key, std::optional<bool> fallback) {
  record(*node_, key, "boolean", fallback);
  return ask(*node_, key, fallback).expect<bool>("true or false");
}

std::optional<bool> Options::flag_if_set(std::string_view key) {
  return has(key) ? std::optional(flag(key)) : std::nullopt;
}

Index Options::integer(std::string_view key, std::optional<Index> fallback, Bounds<Index> bounds) {
  record(*node_, key, "integer", fallback, bounds);
  return read_integer(ask(*node_, key, fallback), bounds);
}

double Options::number(std::string_view key, std::optional<double> fallback, Bounds<double> bounds) {
  record(*node_, key, "number", fallback, bounds);
  return read_number(ask(*node_, key, fallback), bounds);
}

std::string Options::text(std::string_view key, std::optional<std::string> fallback) {
  record(*node_, key, "string", fallback);
  return read_text(ask(*node_, key, fallback));
}

std::string Options::spelling(std::string_view key) {
  node_->record(key, KeyReading{"string, number or date"});
  const Field field = ask(*node_, key, std::optional<std::string>());
  return has_text(key) ? read_text(field) : inline_toml(field.value);
}

std::string Options::choice(std::string_view key, const std::vector<std::string>& allowed,
                            std::optional<std::string> fallback) {
  record(*node_, key, "string", fallback, {}, allowed);
  std::string chosen = text(key, std::move(fallback));
  if (std::find(allowed.begin(), allowed.end(), chosen) == allowed.end()) {
    refuse("{}: unknown value '{}'{}", where(key), printable(chosen), suggest(chosen, allowed));
  }
  return chosen;
}

std::vector<std::string> Options::texts(std::string_view key,
                                        std::optional<std::vector<std::string>> fallback) {
  record(*node_, key, "list of strings", fallback);
  std::vector<std::string> result;
  for (const Field& member : ask(*node_, key, fallback).members()) {
    result.push_back(read_text(member));
  }
  return result;
}

std::vector<Index> Options::integers(std::string_view key, std::optional<std::vector<Index>> fallback,
                                     Bounds<Index> bounds) {
  record(*node_, key, "list of integers", fallback, bounds);
  std::vector<Index> result;
  for (const Field& member : ask(*node_, key, fallback).members()) {
    result.push_back(read_integer(member, bounds));
  }
  return result;
}

std::vector<double> Options::numbers(std::string_view key, std::optional<std::vector<double>> fallback,
                                     Bounds<double> bounds) {
  record(*node_, key, "list of numbers", fallback, bounds);
  std::vector<double> result;
  for (const Field& member : ask(*node_, key, fallback).members()) {
    result.push_back(read_number(member, bounds));
  }
  return result;
}

std::vector<std::string> Options::paths(std::string_view key) {
  if (!has(key)) {
    return {};
  }
  node_->record(key, KeyReading{"paths"});
  std::vector<std::string> result;
  for (const Field& member : ask<std::string>(*node_, key, std::nullopt).members()) {
    std::string& stored = read_text(member);
    stored = absolute_path(stored, member);
    result.push_back(stored);
  }
  return result;
}

}  // namespace shoal
