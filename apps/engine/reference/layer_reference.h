#pragma once

#include "shoal/engine/reference/key_entry.h"

namespace shoal::reference {

struct LayerEntry {
  std::string type;
  std::string group;
  std::string summary;
  std::string inputs;
  std::string parameters;
  std::set<DataKind> data;
  std::vector<KeyEntry> keys;
  bool is_builtin = true;
};

// Shoal's types and then the users', or only the one named `only`. `further` are seen beside the probes.
std::vector<LayerEntry> describe_layers(std::string_view only, const std::vector<Sighting>& further,
                                        Faults& faults);

// Its examples are its probes.
LayerEntry describe_own_type(const LayerType& type, Faults& faults);

}  // namespace shoal::reference
