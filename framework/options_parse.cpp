// From TOML text to the tree. The only file that sees toml++, which nvcc cannot compile.
#include <toml++/toml.h>

#include <algorithm>
#include <sstream>

#include "shoal/framework/error.h"
#include "shoal/framework/options_tree.h"

namespace shoal::options_tree {
namespace {

void require_level(int level, const Source& source, int line) {
  if (level > kMostLevels) {
    const std::string place = source.is_command_line ? source.name : fmt::format("{}:{}", source.name, line);
    refuse("{}: tables and lists are nested more than {} deep", place, kMostLevels);
  }
}

// The position of the last character of the string that opens at `start`.
std::size_t end_of_string(std::string_view toml, std::size_t start) {
  const char quote = toml[start];
  const std::string triple(3, quote);
  const bool multiline = toml.substr(start).starts_with(triple);
  for (std::size_t at = start + (multiline ? 3 : 1); at < toml.size(); ++at) {
    if (quote == '"' && toml[at] == '\\') {
      ++at;
    } else if (!multiline && (toml[at] == quote || toml[at] == '\n')) {
      return at;
    } else if (multiline && toml.substr(at).starts_with(triple)) {
      return std::min(toml.find_first_not_of(quote, at), toml.size()) - 1;
    }
  }
  return toml.size() - 1;
}

// toml++ recurses once for each part of a dotted key, with no limit, so depth must be bounded before it runs.
// This bound is loose; `convert` has the exact one.
void refuse_deep_nesting(std::string_view toml, const Source& source) {
  int brackets = 0;
  int dots = 0;
  for (std::size_t at = 0; at < toml.size(); ++at) {
    const char letter = toml[at];
    if (letter == '"' || letter == '\'') {
      at = end_of_string(toml, at);
    } else if (letter == '#') {
      at = std::min(toml.find('\n', at), toml.size()) - 1;
    } else if (letter == '[' || letter == '{') {
      ++brackets;
    } else if (letter == ']' || letter == '}') {
      --brackets;
    } else if (letter == '.') {
      ++dots;
    } else if (letter == '\n' || letter == '=' || letter == ',' || letter == '/') {
      dots = 0;
    }
    if (const int level = std::max(brackets, dots); level > kMostLevels) {
      require_level(level, source, 1 + static_cast<int>(std::count(toml.begin(), toml.begin() + at, '\n')));
    }
  }
}

std::optional<toml::table> try_parse(std::string_view toml) {
  try {
    return toml::parse(toml);
  } catch (const toml::parse_error&) {
    return std::nullopt;
  }
}

Content convert_scalar(const toml::node& node) {
  if (const auto* flag = node.as_boolean()) {
    return flag->get();
  }
  if (const auto* integer = node.as_integer()) {
    return integer->get();
  }
  if (const auto* number = node.as_floating_point()) {
    return number->get();
  }
  if (const auto* text = node.as_string()) {
    return text->get();
  }
  std::ostringstream text;
  text << toml::toml_formatter(node);
  return DateOrTime{text.str()};
}

ValuePtr convert(const toml::node& node, const std::shared_ptr<const Source>& source, int level) {
  const int line = level == 0 ? 0 : static_cast<int>(node.source().begin.line);
  if (node.is_value()) {
    return make_value(convert_scalar(node), source, line);
  }
  require_level(level, *source, line);
  if (const toml::array* array = node.as_array()) {
    List members;
    for (const toml::node& member : *array) {
      members.push_back(convert(member, source, level + 1));
    }
    return make_value(std::move(members), source, line);
  }
  Table entries;
  for (const auto& [key, entry] : *node.as_table()) {
    entries.emplace(key.str(), convert(entry, source, level + 1));
  }
  return make_value(std::move(entries), source, line);
}

}  // namespace

ValuePtr parse_document(std::string_view toml, const std::shared_ptr<const Source>& source) {
  refuse_deep_nesting(toml, *source);
  try {
    return convert(toml::parse(toml), source, 0);
  } catch (const toml::parse_error& error) {
    refuse("{}:{}: not valid TOML: {}", source->name, error.source().begin.line,
           printable(error.description()));
  }
}

ValuePtr parse_value(std::string_view toml, const std::shared_ptr<const Source>& source, int level) {
  require_level(level - 1, *source, 0);
  refuse_deep_nesting(toml, *source);
  const std::optional<toml::table> document = try_parse(fmt::format("value = {}", toml));
  if (!document || document->size() != 1) {
    return nullptr;
  }
  return convert(*document->get("value"), source, level);
}

std::vector<std::string> parse_dotted_key(std::string_view toml, const Source& source) {
  refuse_deep_nesting(toml, source);
  const std::optional<toml::table> document = try_parse(fmt::format("{} = 0", toml));
  if (!document || toml.find('\n') != std::string_view::npos) {
    return {};
  }
  std::vector<std::string> parts;
  const toml::node* node = &*document;
  while (node->is_table() && !node->as_table()->empty()) {
    const auto entry = node->as_table()->begin();
    parts.emplace_back(entry->first.str());
    node = &entry->second;
  }
  return node->is_integer() ? parts : std::vector<std::string>();
}

bool is_utf8(std::string_view text) {
  return try_parse("value = " + string_toml(text)).has_value();
}

}  // namespace shoal::options_tree
