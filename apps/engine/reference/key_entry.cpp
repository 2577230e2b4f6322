#include "shoal/engine/reference/key_entry.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>

namespace shoal::reference {
namespace {

constexpr const char* kEmptyText = R"("")";

template <class T>
void add_once(std::vector<T>& all, const T& one) {
  if (std::ranges::count(all, one) == 0) {
    all.push_back(one);
  }
}

// The different answers that the sightings of one key give, in the order of their first.
struct Evidence {
  void add(const Sighting& sighting) {
    const KeyUse& use = sighting.use;
    data.insert(sighting.data);
    owner_types.insert(sighting.owner_type);
    if (use.reading && use.reading->fallback) {
      add_once(fallbacks, *use.reading->fallback);
    } else {
      was_required = was_required || !use.is_optional;
      was_left_unset = was_left_unset || (use.is_optional && !use.is_set);
    }
    if (use.reading) {
      add_once(types, use.reading->type);
      add_once(lows, use.reading->low);
      add_once(highs, use.reading->high);
      add_once(choices, use.reading->choices);
    }
  }

  std::vector<std::string> types, fallbacks, lows, highs;
  std::vector<std::vector<std::string>> choices;
  bool was_required = false;
  bool was_left_unset = false;
  std::set<DataKind> data;
  std::set<std::string> owner_types;
};

// A list takes a single value too.
std::vector<std::string> without_singles(std::vector<std::string> types) {
  const std::vector<std::string> all = types;
  std::erase_if(types, [&](const std::string& type) {
    return std::ranges::count(all, fmt::format("list of {}s", type)) > 0;
  });
  return types;
}

// Returns a fault, or nothing. In a rule, "{}" stands for the first default that was seen.
std::string settle_default(const Evidence& seen, std::string rule, KeyEntry& entry) {
  const bool varies = seen.fallbacks.size() > 1 || (seen.was_required && !seen.fallbacks.empty());
  const bool has_value = !seen.fallbacks.empty() && seen.fallbacks.front() != kEmptyText;
  entry.is_required = seen.fallbacks.empty() && (seen.was_required || rule == kRequired);
  if (rule.empty()) {
    entry.fallback = has_value && !varies ? std::optional(seen.fallbacks.front()) : std::nullopt;
    return varies ? fmt::format("its default varies ({}), so it needs a default_rule",
                                fmt::join(seen.fallbacks, ", "))
                  : "";
  }
  if (!varies && (seen.was_required || (has_value && !seen.was_left_unset))) {
    return fmt::format("it has a default_rule, but was always seen {}",
                       seen.was_required ? "to be required" : "with the default " + seen.fallbacks.front());
  }
  if (const std::size_t blank = rule.find("{}"); blank != std::string::npos && has_value) {
    rule.replace(blank, 2, fmt::format("`{}`", seen.fallbacks.front()));
  }
  entry.default_rule = entry.is_required ? "" : rule;
  return "";
}

std::string settle_range(const Evidence& seen, const std::string& rule, KeyEntry& entry) {
  // A text has no bounds, so those of a key that takes either are the number's.
  const auto distinct = [&](std::vector<std::string> bounds) {
    if (entry.types.size() > 1) {
      std::erase(bounds, "");
    }
    return bounds;
  };
  const std::vector<std::string> lows = distinct(seen.lows);
  const std::vector<std::string> highs = distinct(seen.highs);
  entry.low = lows.size() == 1 ? lows.front() : "";
  entry.high = highs.size() == 1 ? highs.front() : "";
  entry.choices = seen.choices.size() == 1 ? seen.choices.front() : std::vector<std::string>();
  entry.range_rule = rule;
  const bool varies = lows.size() > 1 || highs.size() > 1 || seen.choices.size() > 1;
  if (varies == !rule.empty()) {
    return "";
  }
  return varies ? "its bounds or choices vary, so it needs a range_rule"
                : "it has a range_rule, but was always seen with the same bounds and choices";
}

}  // namespace

std::vector<KeyEntry> describe_keys(std::string_view prefix, const std::vector<Sighting>& sightings,
                                    const std::vector<KeyMeaning>& meanings, Faults& faults) {
  const auto complain = [&](const std::string& key, const std::string& fault) {
    if (!fault.empty()) {
      faults.push_back(fmt::format("{}{}: {}", prefix, key, fault));
    }
  };
  std::map<std::string, Evidence> evidence;
  std::set<std::string> owner_types;
  for (const Sighting& sighting : sightings) {
    evidence[sighting.use.key].add(sighting);
    owner_types.insert(sighting.owner_type);
  }

  std::vector<KeyEntry> entries;
  for (const KeyMeaning& written : meanings) {
    const auto found = evidence.extract(written.key);
    if (found.empty()) {
      complain(written.key, "it has a meaning, but no example reads it");
      continue;
    }
    const Evidence& seen = found.mapped();
    KeyEntry& entry =
        entries.emplace_back(KeyEntry{written.key, written.meaning, without_singles(seen.types)});
    entry.data = seen.data;
    entry.owner_types = seen.owner_types == owner_types ? std::set<std::string>() : seen.owner_types;
    complain(written.key, written.meaning.empty() ? "its meaning is empty" : "");
    complain(written.key, seen.types.empty() ? "no example sets it, so its type is unknown" : "");
    complain(written.key, settle_default(seen, written.default_rule, entry));
    complain(written.key, settle_range(seen, written.range_rule, entry));
  }
  for (const auto& [key, unused] : evidence) {
    complain(key, "it is read, but has no meaning");
  }
  return entries;
}

}  // namespace shoal::reference
