#include <fmt/ranges.h>

#include "shoal/engine/reference/formats.h"
#include "shoal/engine/reference/wording.h"

namespace shoal::reference {
namespace {

constexpr const char* kLayersHead = R"(# Layer types

<!-- Made by `shoal layers --markdown`, from the code and apps/engine/reference/layer_meanings.cpp. -->

Every type that a [`[[layers]]`](job-keys.md#layers) entry can have. `shoal layers TYPE` prints one, and [Layers](layers.md) has their formulas.

"x..." stands for any number of inputs, side by side. Parameters are named after the layer, as in `NAME.weight`. Some types are only for some
[kinds of data](jobs.md#data). The bounds of a list are those of each member, and a single value counts as a list of one.)";

constexpr const char* kKeysHead = R"(# Job keys

<!-- Made by `shoal keys --markdown`, from the code and apps/engine/reference/job_meanings.cpp. -->

Every key of a [job](jobs.md), but those of the [layer types](layer-types.md). `shoal keys PREFIX` prints some.

Some keys are only for some [kinds of data](jobs.md#data). The bounds of a list are those of each member, and a single value counts as a list of one.
Paths are files, globs or folders. A resume refuses a change of a key marked † or ‡, and an evaluation of one marked ‡.)";

std::string cell(const std::string& text) {
  std::string escaped;
  for (const char letter : text) {
    escaped += letter == '|' ? "\\|" : std::string(1, letter);
  }
  return escaped;
}

std::string table_of(const std::vector<KeyEntry>& keys, const std::set<DataKind>& usual) {
  constexpr std::array kMarks{"", " †", " ‡"};
  std::string table = "| key | values | default | meaning |\n| --- | --- | --- | --- |";
  for (const KeyEntry& entry : keys) {
    table += fmt::format("\n| `{}`{} | {} | {} | {} |", entry.key,
                         kMarks[static_cast<std::size_t>(entry.fixity)], cell(values_phrase(entry)),
                         cell(default_phrase(entry)), cell(meaning_phrase(entry, usual)));
  }
  return table;
}

std::string facts_of(const LayerEntry& layer) {
  std::string facts = "- Inputs: " + layer.inputs;
  if (const std::string data = data_phrase(layer.data); !data.empty()) {
    facts += "\n- Only for " + data;
  }
  if (!layer.parameters.empty()) {
    facts += "\n- Parameters: " + layer.parameters;
  }
  return facts;
}

}  // namespace

std::string as_markdown(const std::vector<LayerEntry>& layers) {
  std::vector<std::string> blocks{kLayersHead};
  std::string group;
  for (const LayerEntry& layer : layers) {
    if (std::exchange(group, layer.group) != layer.group) {
      blocks.push_back("## " + group);
    }
    blocks.insert(blocks.end(), {fmt::format("### `{}`", layer.type), layer.summary, facts_of(layer)});
    if (!layer.keys.empty()) {
      blocks.push_back(table_of(layer.keys, layer.data));
    }
  }
  return fmt::format("{}", fmt::join(blocks, "\n\n"));
}

std::string as_markdown(const std::vector<Section>& sections) {
  std::vector<std::string> blocks{kKeysHead};
  for (const Section& section : sections) {
    const std::string title = section_title(section);
    blocks.push_back(section.table.empty() ? "## " + title : fmt::format("## `{}`", title));
    blocks.insert(blocks.end(), {section.summary, table_of(section.keys, all_data_kinds())});
  }
  return fmt::format("{}", fmt::join(blocks, "\n\n"));
}

}  // namespace shoal::reference
