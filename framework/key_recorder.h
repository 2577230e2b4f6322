// Watches the getters of Options, so that the manual's keys are those that the code reads.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace shoal {

// How a key was first read. Values are spelt as in TOML.
struct KeyReading {
  std::string type;  // "integer", "list of numbers", ...
  std::optional<std::string> fallback;
  std::string low, high;  // Empty if there is no such bound.
  std::vector<std::string> choices;
};

struct KeyUse {
  std::string table;  // Dotted.
  std::string key;
  bool is_set = false;       // By the job.
  bool is_optional = false;  // The code first asked whether it is there.
  std::optional<KeyReading> reading;
};

// Collects the uses of keys on this thread, for as long as it lives.
class KeyRecorder {
 public:
  KeyRecorder();
  KeyRecorder(const KeyRecorder&) = delete;
  KeyRecorder& operator=(const KeyRecorder&) = delete;
  ~KeyRecorder();

  // One for each key of each table, in the order of their first uses.
  const std::vector<KeyUse>& uses() const { return uses_; }

  // For the getters. Null if there is none.
  static KeyRecorder* current();
  void note(KeyUse use);

 private:
  KeyRecorder* outer_;
  std::vector<KeyUse> uses_;
};

}  // namespace shoal
