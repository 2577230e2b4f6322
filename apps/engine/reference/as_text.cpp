#include <fmt/ranges.h>

#include <sstream>

#include "shoal/engine/reference/formats.h"
#include "shoal/engine/reference/wording.h"

namespace shoal::reference {
namespace {

using Lines = std::vector<std::string>;

void add_wrapped(std::size_t indent, const std::string& markdown, Lines& lines) {
  constexpr std::size_t kWidth = 100;
  std::string plain = without_links(markdown);
  std::erase(plain, '`');
  std::istringstream words(plain);
  std::string line;
  for (std::string word; words >> word;) {
    if (!line.empty() && line.size() + 1 + word.size() > kWidth) {
      lines.push_back(std::exchange(line, {}));
    }
    line += (line.empty() ? std::string(indent, ' ') : " ") + word;
  }
  if (!line.empty()) {
    lines.push_back(line);
  }
}

void add_key(const std::string& name, const KeyEntry& entry, const std::set<DataKind>& usual, Lines& lines) {
  constexpr std::array kFixities{"", ". A resume cannot change it",
                                 ". A resume or an evaluation cannot change it"};
  add_wrapped(2,
              fmt::format("{}: {}; {}{}", name, values_phrase(entry),
                          entry.is_required ? "" : "default: ", default_phrase(entry)),
              lines);
  add_wrapped(6, meaning_phrase(entry, usual) + kFixities[static_cast<std::size_t>(entry.fixity)], lines);
}

void begin_paragraph(const std::string& title, const std::string& summary, Lines& lines) {
  if (!lines.empty()) {
    lines.emplace_back();
  }
  lines.push_back(title);
  add_wrapped(2, summary, lines);
}

}  // namespace

std::string as_text(const std::vector<LayerEntry>& layers) {
  Lines lines;
  for (const LayerEntry& layer : layers) {
    begin_paragraph(layer.type, layer.summary, lines);
    add_wrapped(2, "Inputs: " + layer.inputs, lines);
    if (const std::string data = data_phrase(layer.data); !data.empty()) {
      add_wrapped(2, "Only for " + data, lines);
    }
    if (!layer.parameters.empty()) {
      add_wrapped(2, "Parameters: " + layer.parameters, lines);
    }
    for (const KeyEntry& entry : layer.keys) {
      add_key(entry.key, entry, layer.data, lines);
    }
  }
  return fmt::format("{}", fmt::join(lines, "\n"));
}

std::string as_text(const std::vector<Section>& sections) {
  Lines lines;
  for (const Section& section : sections) {
    begin_paragraph(section_title(section), section.summary, lines);
    for (const KeyEntry& entry : section.keys) {
      add_key(section.prefix() + entry.key, entry, all_data_kinds(), lines);
    }
  }
  return fmt::format("{}", fmt::join(lines, "\n"));
}

}  // namespace shoal::reference
