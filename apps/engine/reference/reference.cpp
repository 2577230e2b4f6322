#include "shoal/engine/reference/reference.h"

#include <algorithm>

#include "shoal/engine/own_layers.h"
#include "shoal/engine/reference/formats.h"
#include "shoal/engine/reference/meanings.h"
#include "shoal/engine/reference/probes.h"
#include "shoal/layers/registry.h"

namespace shoal {
namespace {

using reference::Faults;
using reference::KeyEntry;
using reference::Probing;
using reference::Section;
using reference::Sighting;

template <class Entries>
std::string written_as(ReferenceFormat format, const Entries& entries) {
  if (format == ReferenceFormat::json) {
    return reference::as_json(entries);
  }
  return format == ReferenceFormat::text ? reference::as_text(entries) : reference::as_markdown(entries);
}

// Any name may stand for NAME, so that a key can be asked for as a job spells it.
bool starts_like(std::string_view key, std::string_view prefix) {
  constexpr std::string_view kName = "NAME";
  const std::size_t name = key.find(kName);
  if (name == std::string_view::npos || prefix.size() <= name) {
    return key.starts_with(prefix);
  }
  const std::size_t end = std::min(prefix.find('.', name), prefix.size());
  return key.starts_with(prefix.substr(0, name)) &&
         key.substr(name + kName.size()).starts_with(prefix.substr(end));
}

std::vector<Sighting> further_sightings(const std::vector<std::filesystem::path>& jobs) {
  std::vector<Sighting> all = reference::probe_job_keys(Probing::varied);
  for (const reference::LayerGroup& group : reference::layer_meanings()) {
    for (const reference::LayerMeaning& layer : group.layers) {
      for (const std::string& probe : layer.probes) {
        std::ranges::move(reference::probe_layer(layer.type, probe, Probing::varied),
                          std::back_inserter(all));
      }
    }
  }
  for (const std::filesystem::path& job : jobs) {
    std::ranges::move(reference::watch_job(Options::from_file(job)), std::back_inserter(all));
  }
  return all;
}

}  // namespace

std::string layer_reference(ReferenceFormat format, std::string_view type) {
  const LayerRegistry registry = with_own_types(builtin_layers());
  if (!type.empty() && !registry.contains(std::string(type))) {
    std::vector<std::string> types;
    std::ranges::transform(registry, std::back_inserter(types),
                           [](const auto& known) { return known.first; });
    refuse("there is no type of layer '{}'{} (a plugin's type needs --plugin FILE, or SHOAL_PLUGINS)",
           printable(type), suggest(type, types));
  }
  Faults left_to_audit;
  return written_as(format, reference::describe_layers(type, {}, left_to_audit));
}

std::string key_reference(ReferenceFormat format, std::string_view prefix) {
  Faults left_to_audit;
  std::vector<Section> sections = reference::describe_job_keys({}, left_to_audit);
  std::vector<std::string> known;
  for (Section& section : sections) {
    known.push_back(section.table);
    std::erase_if(section.keys, [&](const KeyEntry& entry) {
      return !starts_like(known.emplace_back(section.prefix() + entry.key), prefix);
    });
  }
  std::erase_if(sections, [](const Section& section) { return section.keys.empty(); });
  require(!sections.empty(), "no key of a job starts with '{}'{}", printable(prefix),
          near_miss(prefix, known) ? suggest(prefix, known) : "; `shoal layers` has the keys of layers");
  return written_as(format, sections);
}

std::vector<std::string> audit_reference(const std::vector<std::filesystem::path>& jobs) {
  // The reference comes from the probes as they are written, so no more may mend a fault or change a word.
  Faults faults;
  const auto pages_after = [&](const std::vector<Sighting>& further) {
    return reference::as_markdown(reference::describe_job_keys(further, faults)) +
           reference::as_markdown(reference::describe_layers({}, further, faults));
  };
  const std::string published = pages_after({});
  const std::string audited = pages_after(further_sightings(jobs));
  if (audited != published) {
    const std::size_t place = std::ranges::mismatch(audited, published).in1 - audited.begin();
    const std::size_t line = audited.rfind('\n', place - 1) + 1;
    faults.push_back("the probes miss what another job shows: " +
                     audited.substr(line, audited.find('\n', line) - line));
  }
  std::ranges::sort(faults);
  faults.erase(std::ranges::unique(faults).begin(), faults.end());
  return faults;
}

}  // namespace shoal
