#include <nlohmann/json.hpp>

#include "shoal/engine/reference/formats.h"
#include "shoal/engine/reference/wording.h"

namespace shoal::reference {
namespace {

using Json = nlohmann::ordered_json;

// TOML spells what getters take as JSON does.
Json value_or_null(const std::string& toml) {
  return toml.empty() ? Json() : Json::parse(toml);
}

Json text_or_null(const std::string& markdown) {
  return markdown.empty() ? Json() : Json(without_links(markdown));
}

Json names_of(const std::set<DataKind>& data) {
  Json names = Json::array();
  for (const DataKind kind : data) {
    names.push_back(name_of(kind));
  }
  return names;
}

Json key_json(const std::string& name, const KeyEntry& entry) {
  return {{"key", name},
          {"types", entry.types},
          {"required", entry.is_required},
          {"default", value_or_null(entry.fallback.value_or(""))},
          {"default_rule", text_or_null(entry.default_rule)},
          {"min", value_or_null(entry.low)},
          {"max", value_or_null(entry.high)},
          {"choices", entry.choices.empty() ? Json() : Json(entry.choices)},
          {"range_rule", text_or_null(entry.range_rule)},
          {"data", names_of(entry.data)},
          {"meaning", without_links(entry.meaning)}};
}

// A plugin's texts need not be UTF-8.
std::string dump(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace

std::string as_json(const std::vector<LayerEntry>& layers) {
  Json all = Json::array();
  for (const LayerEntry& layer : layers) {
    Json keys = Json::array();
    for (const KeyEntry& entry : layer.keys) {
      keys.push_back(key_json(entry.key, entry));
    }
    all.push_back({{"type", layer.type},
                   {"builtin", layer.is_builtin},
                   {"summary", without_links(layer.summary)},
                   {"inputs", without_links(layer.inputs)},
                   {"parameters", text_or_null(layer.parameters)},
                   {"data", names_of(layer.data)},
                   {"keys", keys}});
  }
  return dump({{"layers", all}});
}

std::string as_json(const std::vector<Section>& sections) {
  Json all = Json::array();
  for (const Section& section : sections) {
    for (const KeyEntry& entry : section.keys) {
      Json& key = all.emplace_back(key_json(section.prefix() + entry.key, entry));
      key["column_types"] = entry.owner_types.empty() ? Json() : Json(entry.owner_types);
      key["fixed_on_resume"] = entry.fixity != Fixity::nothing;
      key["fixed_in_evaluation"] = entry.fixity == Fixity::resume_and_evaluation;
    }
  }
  return dump({{"keys", all}});
}

}  // namespace shoal::reference
