#include "shoal/engine/reference/layer_reference.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "shoal/engine/checking/lone_layer.h"
#include "shoal/engine/own_layers.h"
#include "shoal/engine/reference/job_reference.h"
#include "shoal/engine/reference/meanings.h"
#include "shoal/engine/reference/probes.h"
#include "shoal/layers/registry.h"

namespace shoal::reference {
namespace {

void add_keys(std::vector<Sighting> sightings, const std::vector<KeyMeaning>& meanings, LayerEntry& entry,
              Faults& faults) {
  std::erase_if(sightings, [](const Sighting& sighting) { return is_common_layer_key(sighting.use.key); });
  entry.keys = describe_keys(entry.type + ": ", sightings, meanings, faults);
}

LayerEntry describe_builtin(const std::string& group, const LayerMeaning& written,
                            const std::vector<Sighting>& further, Faults& faults) {
  std::vector<Sighting> sightings;
  for (const std::string& probe : written.probes) {
    std::ranges::move(probe_layer(written.type, probe), std::back_inserter(sightings));
  }
  std::ranges::copy_if(further, std::back_inserter(sightings), [&](const Sighting& sighting) {
    return sighting.use.table == kLayerTable && sighting.owner_type == written.type;
  });
  LayerEntry entry{written.type, group, written.summary, written.inputs, written.parameters};
  for (const Sighting& sighting : sightings) {
    entry.data.insert(sighting.data);
  }
  add_keys(std::move(sightings), written.keys, entry, faults);
  return entry;
}

}  // namespace

LayerEntry describe_own_type(const LayerType& type, Faults& faults) {
  LayerEntry entry{.type = type.name,
                   .group = "Plugins",
                   .summary = type.summary,
                   .inputs = type.inputs,
                   .is_builtin = false};
  const std::unique_ptr<Device> cpu = make_cpu_device(1);
  std::vector<Sighting> sightings;
  std::vector<std::string> parameters;
  for (const LayerExample& example : type.examples) {
    const KeyRecorder recorder;
    const AddLayer add_layer = [&](LayerSpec& spec) {
      const Value output = add_own_layer(spec, type);
      for (const Parameter& parameter : spec.graph.parameters().all()) {
        const std::string name = fmt::format("`{}`", parameter.name.substr(spec.name.size() + 1));
        if (std::ranges::count(parameters, name) == 0) {
          parameters.push_back(name);
        }
      }
      return output;
    };
    const LoneLayer layer(*cpu, add_layer, example, {});
    for (const DataKind data : kDataKinds) {
      if (data == DataKind::rows && layer.reads_sequences()) {
        continue;
      }
      entry.data.insert(data);
      for (const KeyUse& use : recorder.uses()) {
        sightings.push_back({use, data});
      }
    }
  }
  entry.parameters = fmt::format("{}", fmt::join(parameters, ", "));
  add_keys(std::move(sightings), type.keys, entry, faults);
  return entry;
}

std::vector<LayerEntry> describe_layers(std::string_view only, const std::vector<Sighting>& further,
                                        Faults& faults) {
  const auto is_wanted = [&](const std::string& type) {
    return only.empty() || type == only;
  };
  std::vector<LayerEntry> entries;
  LayerRegistry undescribed = builtin_layers();
  for (const LayerGroup& group : layer_meanings()) {
    for (const LayerMeaning& written : group.layers) {
      if (undescribed.erase(written.type) == 0) {
        faults.push_back(fmt::format("{}: it has a meaning, but is no type", written.type));
      } else if (is_wanted(written.type)) {
        entries.push_back(describe_builtin(group.title, written, further, faults));
      }
    }
  }
  for (const auto& [type, unused] : undescribed) {
    faults.push_back(fmt::format("{}: this type has no meaning", type));
  }
  for (const LayerType& type : own_types()) {
    try {
      if (is_wanted(type.name)) {
        entries.push_back(describe_own_type(type, faults));
      }
    } catch (const InputError& error) {
      refuse(R"(the type "{}" refuses one of its own examples: {})", type.name, error.what());
    }
  }
  return entries;
}

}  // namespace shoal::reference
