// Typed, checked access to a job file. Every error is an InputError that names the place and the key.
#pragma once

#include <algorithm>
#include <filesystem>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "shoal/framework/base.h"
#include "shoal/framework/suggest.h"

namespace shoal {

// The values that a number may take, ends included.
template <class T>
struct Bounds {
  T low = std::numeric_limits<T>::lowest();
  T high = std::numeric_limits<T>::max();
};

// A handle on one table of a job; copies share the table. A getter given no fallback needs its key. One
// given a fallback stores it when the key is absent, so that `to_toml` shows the job as it really ran.
// A fallback is checked like any other value. A getter's key is one name, even if it has dots.
class Options {
 public:
  Options();  // An empty table.
  // At most 1 MiB, and 32 levels of tables and lists.
  static Options from_file(const std::filesystem::path& file);
  // `origin` stands for the file name in messages; relative paths start from the working directory.
  static Options from_text(std::string_view toml, std::string_view origin);

  // Applies "KEY=VALUE" as `--set` does. KEY is dotted, and picks from an array of tables by `name` or by
  // number from 0: "layers.encoder.blocks=8". VALUE is a TOML value, or else a bare string.
  void set(std::string_view assignment);

  // A copy of a whole job that shares nothing with it.
  Options clone() const;
  // Adds a copy of `member` to an array of tables.
  void append(std::string_view key, const Options& member);

  // If it is there.
  void erase(std::string_view key);

  bool has(std::string_view key) const;
  bool has_text(std::string_view key) const;  // For a key that takes a number or a text.
  bool flag(std::string_view key, std::optional<bool> fallback = {});
  std::optional<bool> flag_if_set(std::string_view key);
  Index integer(std::string_view key, std::optional<Index> fallback = {}, Bounds<Index> bounds = {});
  // Takes integers too; never an infinity or a NaN.
  double number(std::string_view key, std::optional<double> fallback = {}, Bounds<double> bounds = {});
  std::string text(std::string_view key, std::optional<std::string> fallback = {});
  // A text, or a number or a date as TOML spells it.
  std::string spelling(std::string_view key);
  std::string choice(std::string_view key, const std::vector<std::string>& allowed,
                     std::optional<std::string> fallback = {});
  // The same for an enumeration whose values are in the order of `names`.
  template <class Enum>
  Enum choice_of(std::string_view key, const std::vector<std::string>& names, Enum fallback) {
    const std::string name = choice(key, names, names[static_cast<std::size_t>(fallback)]);
    return static_cast<Enum>(std::find(names.begin(), names.end(), name) - names.begin());
  }
  // The list getters take a single value as a list of one.
  std::vector<std::string> texts(std::string_view key, std::optional<std::vector<std::string>> fallback = {});
  std::vector<Index> integers(std::string_view key, std::optional<std::vector<Index>> fallback = {},
                              Bounds<Index> bounds = {});
  std::vector<double> numbers(std::string_view key, std::optional<std::vector<double>> fallback = {},
                              Bounds<double> bounds = {});
  // File names or globs, made absolute from where they were written and stored so. Nothing is opened.
  // Empty if the key is absent.
  std::vector<std::string> paths(std::string_view key);

  Options table(std::string_view key);                // Made empty if absent.
  std::vector<Options> tables(std::string_view key);  // An array of tables; empty if absent.
  std::vector<std::string> keys() const;              // Sorted.

  // "job.toml:12: train.epochs" or "--set train.epochs": the start of a message about a key, or with no key
  // about this table. Members of an array of tables go by their `name`.
  std::string where(std::string_view key = {}) const;

  // Refuses any key of this table, or of one inside it, that no getter (`has` included) asked for, and
  // names the nearest one that was asked for.
  void refuse_unknown_keys() const;
  // The same, but for one key, which will be read later.
  void refuse_unknown_keys_except(std::string_view key) const;

  std::string to_toml() const;

  struct Difference {
    std::string key;   // Dotted, as `set` takes it.
    std::string mine;  // As TOML; empty if absent.
    std::string theirs;
    bool mine_is_fallback = false;
  };
  // 1 equals 1.0, a value equals a list of just that value, and an empty table equals an absent one.
  std::vector<Difference> differences(const Options& other) const;

  struct Node;

 private:
  explicit Options(std::shared_ptr<Node> node);
  std::shared_ptr<Node> node_;
};

}  // namespace shoal
