// The tree behind Options: TOML values that remember where they were written. For options*.cpp only.
#pragma once

#include <map>
#include <set>
#include <variant>

#include "shoal/framework/key_recorder.h"
#include "shoal/framework/options.h"

namespace shoal::options_tree {

constexpr int kMostLevels = 32;

struct Source {
  std::string name;              // Starts a message.
  std::filesystem::path folder;  // Starts a relative path. Has no links in it.
  bool is_command_line = false;
};

struct Value;
using ValuePtr = std::shared_ptr<Value>;
using List = std::vector<ValuePtr>;
using Table = std::map<std::string, ValuePtr, std::less<>>;

// No getter takes one, but it must survive until it can be refused by name.
struct DateOrTime {
  std::string toml;
};

using Content = std::variant<bool, Index, double, std::string, DateOrTime, List, Table>;

struct Value {
  Content content;
  std::shared_ptr<const Source> source;
  int line = 0;                              // 0 if there is none.
  bool is_fallback = false;                  // Made by a getter, not by the user.
  std::optional<std::string> as_typed;       // The VALUE of a `--set`.
  std::set<std::string, std::less<>> asked;  // In a table, the keys that getters have asked for.

  template <class T>
  T* as() {
    return std::get_if<T>(&content);
  }

  template <class T>
  const T* as() const {
    return std::get_if<T>(&content);
  }
};

ValuePtr make_value(Content content, std::shared_ptr<const Source> source, int line = 0);

// Null if `table` is not a table or lacks the key.
ValuePtr find(const Value& table, std::string_view key);

// True for a list that has members, all of them tables.
bool is_array_of_tables(const Value& value);

// The `name` of a member of an array of tables; empty if it has none.
std::string name_of(const Value& member);

// What each member of an array of tables is called in a dotted key: its name, or its number where a name
// would not pick it.
std::vector<std::string> labels_of(const List& members);

// `path` with one more key, quoted if need be.
std::string dotted(std::string_view path, std::string_view key);

// The start of a message about the value at `path`.
std::string place_of(const Value& value, std::string_view path);

// For messages: `the integer 3`, `a table`.
std::string describe(const Value& value);

// options_parse.cpp

// Refuses bad TOML, naming the line.
ValuePtr parse_document(std::string_view toml, const std::shared_ptr<const Source>& source);
// Null if `toml` is not one TOML value. It is to lie `level` tables and lists below the root.
ValuePtr parse_value(std::string_view toml, const std::shared_ptr<const Source>& source, int level);
// Empty if `toml` is not a dotted key.
std::vector<std::string> parse_dotted_key(std::string_view toml, const Source& source);
bool is_utf8(std::string_view text);

// options_write.cpp

std::string string_toml(std::string_view text);
std::string key_toml(std::string_view key);
std::string inline_toml(const Value& value);

}  // namespace shoal::options_tree

namespace shoal {

// A table and the way to it from the root.
struct Options::Node {
  options_tree::ValuePtr value;
  std::string path;
  std::shared_ptr<Node> parent;  // Null for the root and for a member of an array.
  std::string key_in_parent;
  int level = 0;

  options_tree::Table& entries() const { return std::get<options_tree::Table>(value->content); }
  options_tree::ValuePtr store_fallback(std::string_view key, options_tree::Content content) const;
  // Tells the `KeyRecorder`, if there is one. With no reading, the code asks whether the key is there.
  void record(std::string_view key, std::optional<KeyReading> reading = {}) const;
  [[noreturn]] void refuse_missing(std::string_view key) const;
};

}  // namespace shoal
