// The ways that values get into a job: a file, a text, and `--set`.
#include <cerrno>
#include <charconv>
#include <fstream>
#include <system_error>

#include "shoal/framework/error.h"
#include "shoal/framework/options_tree.h"

namespace shoal {

namespace fs = std::filesystem;
using options_tree::describe;
using options_tree::dotted;
using options_tree::is_array_of_tables;
using options_tree::is_utf8;
using options_tree::key_toml;
using options_tree::labels_of;
using options_tree::List;
using options_tree::make_value;
using options_tree::name_of;
using options_tree::parse_document;
using options_tree::parse_dotted_key;
using options_tree::parse_value;
using options_tree::Source;
using options_tree::Table;
using options_tree::Value;
using options_tree::ValuePtr;

namespace {

constexpr std::size_t kMostFileBytes = std::size_t{1} << 20U;

// Empty if the directory has been deleted, which matters only to relative paths.
fs::path working_directory() {
  std::error_code ignored;
  return fs::current_path(ignored);
}

// A job that comes through a pipe has no folder of its own.
fs::path folder_of(const fs::path& file) {
  const fs::path folder = (working_directory() / file).parent_path();
  std::error_code error;
  if (!fs::is_regular_file(file, error) || folder == "/dev" || folder == "/dev/fd") {
    return working_directory();
  }
  return fs::canonical(folder, error);
}

std::string read_job_file(const fs::path& file, std::string_view name) {
  std::error_code ignored;
  require(!fs::is_directory(file, ignored), "{}: is a folder, not a job file", name);
  std::ifstream stream(file, std::ios::binary);
  if (!stream) {
    refuse("{}: cannot open the job file: {}", name, std::generic_category().message(errno));
  }
  std::string bytes(kMostFileBytes + 1, '\0');
  stream.read(bytes.data(), count_of(bytes));
  require(!stream.bad(), "{}: cannot read the job file", name);
  bytes.resize(static_cast<std::size_t>(stream.gcount()));
  require(bytes.size() <= kMostFileBytes, "{}: is over 1 MiB, too large for a job file", name);

  const bool has_utf16_mark = bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF");
  require(!has_utf16_mark, "{}: is UTF-16; save it as UTF-8", name);
  require(bytes.find('\0') == std::string::npos,
          "{}: has zero bytes, so it is binary or UTF-16; a job file is TOML in UTF-8", name);
  return bytes;
}

std::shared_ptr<Options::Node> root_node(std::string_view toml, Source source) {
  auto node = std::make_shared<Options::Node>();
  node->value = parse_document(toml, std::make_shared<const Source>(std::move(source)));
  return node;
}

ValuePtr deep_copy(const Value& value) {
  auto copy = std::make_shared<Value>(value);
  if (List* members = copy->as<List>()) {
    for (ValuePtr& member : *members) {
      member = deep_copy(*member);
    }
  } else if (Table* entries = copy->as<Table>()) {
    for (auto& [key, entry] : *entries) {
      entry = deep_copy(*entry);
    }
  }
  return copy;
}

// The first '=' outside quotes.
std::size_t find_equals_sign(std::string_view assignment) {
  char open_quote = 0;
  for (std::size_t at = 0; at < assignment.size(); ++at) {
    const char letter = assignment[at];
    if (open_quote == 0 && letter == '=') {
      return at;
    }
    if (open_quote == 0 && (letter == '"' || letter == '\'')) {
      open_quote = letter;
    } else if (letter == open_quote) {
      open_quote = 0;
    } else if (open_quote == '"' && letter == '\\') {
      ++at;
    }
  }
  return std::string_view::npos;
}

std::string_view trimmed(std::string_view text) {
  const std::size_t first = text.find_first_not_of(" \t");
  return first == std::string_view::npos ? "" : text.substr(first, text.find_last_not_of(" \t") + 1 - first);
}

// The member of the array of tables at `path` that has `label` as its number or name.
ValuePtr& pick_member(List& members, const std::string& label, std::string_view path, const Source& source) {
  std::size_t number = 0;
  const auto [end, error] = std::from_chars(label.data(), label.data() + label.size(), number);
  const bool is_number = error == std::errc() && end == label.data() + label.size();
  if (is_number && number < members.size()) {
    return members[number];
  }
  ValuePtr* named = nullptr;
  for (ValuePtr& member : members) {
    if (!label.empty() && name_of(*member) == label) {
      require(named == nullptr, "{}: several members of {} are named '{}'; pick one by its number, from 0",
              source.name, path, printable(label));
      named = &member;
    }
  }
  if (named != nullptr) {
    return *named;
  }
  require(!is_number, "{}: the members of {} are numbered 0 to {}", source.name, path, members.size() - 1);
  std::vector<std::string> spellings;
  for (const std::string& candidate : labels_of(members)) {
    spellings.push_back(key_toml(candidate));
  }
  refuse("{}: {} has no member named '{}'{}", source.name, path, printable(label), suggest(label, spellings));
}

}  // namespace

Options::Options() : Options(from_text("", "")) {}

Options Options::from_file(const fs::path& file) {
  const std::string name = printable(file.string());
  const std::string toml = read_job_file(file, name);
  return Options(root_node(toml, {name, folder_of(file)}));
}

Options Options::from_text(std::string_view toml, std::string_view origin) {
  return Options(root_node(toml, {printable(origin), working_directory()}));
}

Options Options::clone() const {
  auto node = std::make_shared<Node>();
  node->value = deep_copy(*node_->value);
  return Options(node);
}

void Options::append(std::string_view key, const Options& member) {
  ValuePtr& array = node_->entries()[std::string(key)];
  if (array == nullptr) {
    array = make_value(List(), member.node_->value->source);
  }
  List* members = array->as<List>();
  require(members != nullptr, "{}: expected an array of tables, found {}", where(key), describe(*array));
  members->push_back(deep_copy(*member.node_->value));
}

void Options::erase(std::string_view key) {
  node_->entries().erase(std::string(key));
}

void Options::set(std::string_view assignment) {
  const std::size_t equals_sign = find_equals_sign(assignment);
  const std::string_view key = trimmed(assignment.substr(0, equals_sign));
  const auto source =
      std::make_shared<const Source>(Source{"--set " + printable(key), working_directory(), true});
  require(equals_sign != std::string_view::npos, "{}: expected KEY=VALUE", source->name);
  require(is_utf8(assignment), "{}: is not valid UTF-8", source->name);
  const std::vector<std::string> parts = parse_dotted_key(key, *source);
  require(!parts.empty(), "{}: expected a key such as train.epochs, with unusual names in quotes as in TOML",
          source->name);

  const std::string typed(trimmed(assignment.substr(equals_sign + 1)));
  ValuePtr value = parse_value(typed, source, node_->level + static_cast<int>(parts.size()));
  if (value == nullptr) {
    value = make_value(typed, source);
  }
  value->as_typed = typed;

  // Nothing is refused below a table made here, so a refused assignment changes nothing.
  ValuePtr* slot = &node_->value;
  std::string path = node_->path;
  bool is_member = false;
  for (const std::string& part : parts) {
    if (*slot == nullptr) {
      *slot = make_value(Table(), source);
    }
    Value& outer = **slot;
    is_member = is_array_of_tables(outer);
    require(is_member || outer.as<Table>() != nullptr, "{}: {} is {}, not a table", source->name, path,
            describe(outer));
    slot = is_member ? &pick_member(*outer.as<List>(), part, path, *source) : &(*outer.as<Table>())[part];
    path = dotted(path, part);
  }
  require(!is_member || value->as<Table>() != nullptr, "{}: expected a table, found {}", source->name,
          describe(*value));
  *slot = std::move(value);
}

}  // namespace shoal
