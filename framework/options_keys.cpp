// Moving through a job's tables, and finding the keys that nobody asked for.
#include "shoal/framework/error.h"
#include "shoal/framework/options_tree.h"

namespace shoal {

using options_tree::Content;
using options_tree::describe;
using options_tree::dotted;
using options_tree::find;
using options_tree::is_array_of_tables;
using options_tree::labels_of;
using options_tree::List;
using options_tree::make_value;
using options_tree::place_of;
using options_tree::Table;
using options_tree::Value;
using options_tree::ValuePtr;

namespace {

void refuse_unasked(const Value& table, std::string_view path, std::string_view skipped = {}) {
  for (const auto& [key, entry] : *table.as<Table>()) {
    if (!skipped.empty() && key == skipped) {
      continue;
    }
    const std::string entry_path = dotted(path, key);
    if (!table.asked.contains(key)) {
      const std::vector<std::string> known(table.asked.begin(), table.asked.end());
      refuse("{}: unknown key{}", place_of(*entry, entry_path), suggest(key, known));
    }
    if (entry->as<Table>() != nullptr) {
      refuse_unasked(*entry, entry_path);
    } else if (is_array_of_tables(*entry)) {
      const List& members = *entry->as<List>();
      const std::vector<std::string> labels = labels_of(members);
      for (std::size_t i = 0; i < members.size(); ++i) {
        refuse_unasked(*members[i], dotted(entry_path, labels[i]));
      }
    }
  }
}

}  // namespace

Options::Options(std::shared_ptr<Node> node) : node_(std::move(node)) {}

bool Options::has(std::string_view key) const {
  node_->record(key);
  node_->value->asked.emplace(key);
  return node_->entries().contains(key);
}

bool Options::has_text(std::string_view key) const {
  return has(key) && find(*node_->value, key)->as<std::string>() != nullptr;
}

Options Options::table(std::string_view key) {
  const ValuePtr value = has(key) ? find(*node_->value, key) : node_->store_fallback(key, Table());
  node_->record(key, KeyReading{"table"});
  require(value->as<Table>() != nullptr, "{}: expected a table, found {}", where(key), describe(*value));
  return Options(std::make_shared<Node>(
      Node{value, dotted(node_->path, key), node_, std::string(key), node_->level + 1}));
}

std::vector<Options> Options::tables(std::string_view key) {
  if (!has(key)) {
    return {};
  }
  node_->record(key, KeyReading{"array of tables"});
  const ValuePtr value = find(*node_->value, key);
  const List* members = value->as<List>();
  require(members != nullptr && (members->empty() || is_array_of_tables(*value)),
          "{}: expected an array of tables, each under [[{}]], found {}", where(key),
          dotted(node_->path, key), describe(*value));
  std::vector<Options> result;
  for (const std::string& label : labels_of(*members)) {
    const std::string path = dotted(dotted(node_->path, key), label);
    const Node member{.value = (*members)[result.size()], .path = path, .level = node_->level + 2};
    result.push_back(Options(std::make_shared<Node>(member)));
  }
  return result;
}

std::vector<std::string> Options::keys() const {
  std::vector<std::string> result;
  for (const auto& [key, unused] : node_->entries()) {
    result.push_back(key);
  }
  return result;
}

std::string Options::where(std::string_view key) const {
  const ValuePtr entry = find(*node_->value, key);
  if (entry == nullptr) {
    return place_of(*node_->value, key.empty() ? node_->path : dotted(node_->path, key));
  }
  return place_of(*entry, dotted(node_->path, key));
}

void Options::refuse_unknown_keys_except(std::string_view key) const {
  node_->value->asked.emplace(key);
  refuse_unasked(*node_->value, node_->path, key);
}

void Options::refuse_unknown_keys() const {
  refuse_unasked(*node_->value, node_->path);
}

ValuePtr Options::Node::store_fallback(std::string_view key, Content content) const {
  ValuePtr fallback = make_value(std::move(content), value->source, value->line);
  fallback->is_fallback = true;
  entries().emplace(key, fallback);
  return fallback;
}

void Options::Node::record(std::string_view key, std::optional<KeyReading> reading) const {
  if (KeyRecorder* recorder = KeyRecorder::current()) {
    const bool is_optional = !reading;
    recorder->note({path, std::string(key), entries().contains(key), is_optional, std::move(reading)});
  }
}

void Options::Node::refuse_missing(std::string_view key) const {
  // If the user did not write this table at all, the misspelling may be in its name.
  std::string_view wanted = key;
  for (const Node* node = this; node != nullptr; node = node->parent.get()) {
    std::vector<std::string> unasked;
    for (const auto& [name, unused] : node->entries()) {
      if (!node->value->asked.contains(name)) {
        unasked.push_back(name);
      }
    }
    if (const std::optional<std::string> written = near_miss(wanted, unasked)) {
      refuse("{}: unknown key; did you mean '{}'? {} is required",
             place_of(*find(*node->value, *written), dotted(node->path, *written)), printable(wanted),
             dotted(path, key));
    }
    if (!node->value->is_fallback) {
      break;
    }
    wanted = node->key_in_parent;
  }
  refuse("{}: this key is required", place_of(*value, dotted(path, key)));
}

}  // namespace shoal
