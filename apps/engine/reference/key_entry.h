// Joins what the code has been seen to read with what is written about it.
#pragma once

#include <set>

#include "shoal/engine/extension.h"
#include "shoal/framework/key_recorder.h"

namespace shoal::reference {

enum class DataKind : std::uint8_t { rows, retrieval, candidates };
inline constexpr std::array kDataKinds{DataKind::retrieval, DataKind::candidates, DataKind::rows};

// Where the meanings and the code disagree.
using Faults = std::vector<std::string>;

// A `default_rule` for a key whose absence the code refuses after it has read it.
constexpr const char* kRequired = "required";

struct Sighting {
  KeyUse use;  // Its table has NAME in place of a name.
  DataKind data = DataKind::rows;
  std::string owner_type;  // Of the column or the layer that has the key.
  std::string table_in_job;
};

// What refuses a change of a key.
enum class Fixity : std::uint8_t { nothing, resume, resume_and_evaluation };

// Values are spelt as in TOML.
struct KeyEntry {
  std::string key;
  std::string meaning;
  std::vector<std::string> types;
  bool is_required = false;
  std::optional<std::string> fallback;  // If it is always the same.
  std::string default_rule;
  std::string low, high;  // Each if it is always the same, as are the choices.
  std::vector<std::string> choices;
  std::string range_rule;
  std::set<DataKind> data;
  std::set<std::string> owner_types;  // That have it, unless all do.
  Fixity fixity = Fixity::nothing;
};

// In the order of `meanings`. `prefix` stands before a key in a fault.
std::vector<KeyEntry> describe_keys(std::string_view prefix, const std::vector<Sighting>& sightings,
                                    const std::vector<KeyMeaning>& meanings, Faults& faults);

}  // namespace shoal::reference
