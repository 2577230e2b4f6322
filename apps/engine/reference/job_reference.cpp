#include "shoal/engine/reference/job_reference.h"

#include <algorithm>

#include "shoal/engine/job.h"
#include "shoal/engine/reference/meanings.h"
#include "shoal/engine/reference/probes.h"

namespace shoal::reference {
namespace {

bool refuses_change(const std::string& key, Reuse reuse) {
  Options saved;
  Options changed;
  saved.set(key + "=1");
  changed.set(key + "=2");
  try {
    compare_jobs(changed, saved, reuse);
  } catch (const InputError&) {
    return true;
  }
  return false;
}

Fixity fixity_of(const std::string& key) {
  if (refuses_change(key, Reuse::evaluate)) {
    return Fixity::resume_and_evaluation;
  }
  return refuses_change(key, Reuse::resume) ? Fixity::resume : Fixity::nothing;
}

// Such as `train`, for which its section speaks.
bool names_a_section(const KeyUse& use, const std::vector<SectionMeaning>& sections) {
  const std::string key = use.table.empty() ? use.key : fmt::format("{}.{}", use.table, use.key);
  return std::ranges::any_of(sections,
                             [&](const SectionMeaning& section) { return is_under(section.table, key); });
}

}  // namespace

bool is_common_layer_key(std::string_view key) {
  return key == "name" || key == "type" || key == "inputs";
}

std::vector<Section> describe_job_keys(const std::vector<Sighting>& further, Faults& faults) {
  const std::vector<SectionMeaning> meanings = job_meanings();
  std::vector<Sighting> sightings = probe_job_keys();
  sightings.insert(sightings.end(), further.begin(), further.end());

  std::map<std::string, std::vector<Sighting>> by_table;
  for (Sighting& sighting : sightings) {
    const bool is_of_layer = sighting.use.table == kLayerTable;
    if (is_of_layer ? is_common_layer_key(sighting.use.key) : !names_a_section(sighting.use, meanings)) {
      by_table[sighting.use.table].push_back(std::move(sighting));
    }
  }

  std::vector<Section> sections;
  for (const SectionMeaning& written : meanings) {
    Section& section = sections.emplace_back(Section{written.table, written.summary});
    section.keys = describe_keys(section.prefix(), by_table[section.table], written.keys, faults);
    by_table.erase(section.table);
    for (KeyEntry& entry : section.keys) {
      entry.fixity = fixity_of(section.prefix() + entry.key);
    }
  }
  for (const auto& [table, unused] : by_table) {
    faults.push_back(fmt::format("{}: this table is read, but has no section", table));
  }
  return sections;
}

}  // namespace shoal::reference
