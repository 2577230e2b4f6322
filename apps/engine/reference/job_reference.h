#pragma once

#include "shoal/engine/reference/key_entry.h"

namespace shoal::reference {

struct Section {
  std::string table;  // As in `SectionMeaning`.
  std::string summary;
  std::vector<KeyEntry> keys;

  // "train.", which makes a key dotted.
  std::string prefix() const { return table.empty() ? "" : table + "."; }
};

// All keys of a job but those of its layers' types. `further` are seen beside the probes.
std::vector<Section> describe_job_keys(const std::vector<Sighting>& further, Faults& faults);

// Whether every layer has it, whatever its type.
bool is_common_layer_key(std::string_view key);

}  // namespace shoal::reference
