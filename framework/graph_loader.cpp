#include "shoal/framework/graph_loader.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <set>

#include "shoal/framework/wording.h"

namespace shoal {
namespace {

struct Entry {
  enum class State : std::uint8_t { waiting, visiting, built };

  Options options;
  std::string name;
  std::vector<std::string> inputs;
  LayerFactory factory = nullptr;
  State state = State::waiting;
  // Both by the names that inputs give them. A loss has none.
  std::map<std::string, Value> outputs;
  std::set<std::string> unread;

  std::set<std::string> output_names() const {
    std::set<std::string> names;
    for (const auto& [output, value] : outputs) {
      names.insert(output);
    }
    return names;
  }
};

LayerFactory factory_of(Options& entry, const LayerRegistry& registry) {
  const std::string type = entry.text("type");
  if (const auto found = registry.find(type); found != registry.end()) {
    return found->second;
  }
  std::vector<std::string> types;
  for (const auto& known : registry) {
    types.push_back(known.first);
  }
  refuse("{}: unknown value '{}'{} (a plugin's type needs --plugin FILE, or SHOAL_PLUGINS)",
         entry.where("type"), printable(type),
         near_miss(type, types) ? suggest(type, types) : "; `shoal layers` lists the types");
}

class Loader {
 public:
  Loader(Options& job, const LayerRegistry& registry, Graph& graph) : graph_(graph) {
    std::vector<Options> layers = job.tables("layers");
    require(count_of(layers) <= kMostLayers, "{}: at most {} layers are allowed", job.where("layers"),
            kMostLayers);
    for (Options& options : layers) {
      const std::string name = options.text("name");
      require_plain_name(name, options.where("name"));
      require(!graph.find(name).exists() && members_of(name).empty(), "{}: '{}' is a column of the data",
              options.where("name"), name);
      require(entry_named(name) == nullptr, "{}: two layers are named '{}'", options.where("name"), name);
      const LayerFactory factory = factory_of(options, registry);
      entries_.push_back({options, name, options.texts("inputs"), factory});
    }
  }

  std::vector<LoadedLayer> build_all(const std::string& where) {
    for (Entry& entry : entries_) {
      build(entry);
    }
    const bool has_loss = std::any_of(entries_.begin(), entries_.end(),
                                      [](const Entry& entry) { return entry.outputs.empty(); });
    require(has_loss, "{}: no layer is a loss, so there is nothing to train", where);
    for (const Entry& entry : entries_) {
      if (!entry.unread.empty()) {
        refuse("{}: no layer reads '{}'", entry.options.where(), *entry.unread.begin());
      }
    }
    return loaded_;
  }

 private:
  Entry* entry_named(const std::string& name) {
    const auto found = std::find_if(entries_.begin(), entries_.end(),
                                    [&](const Entry& entry) { return entry.name == name; });
    return found == entries_.end() ? nullptr : &*found;
  }

  std::vector<Value> members_of(const std::string& group) const {
    std::vector<Value> members;
    for (const Field& field : graph_.schema().fields) {
      if (!field.group.empty() && field.group == group) {
        members.push_back(graph_.find(field.name));
      }
    }
    return members;
  }

  Value resolve(const Entry& reader, const std::string& input) {
    const std::string where = reader.options.where("inputs");
    if (const Value field = graph_.find(input); field.exists() && graph_.info(field).is_field()) {
      return field;
    }
    Entry* source = entry_named(input.substr(0, input.find('.')));
    if (source != nullptr) {
      build(*source);
      const std::map<std::string, Value>& outputs = source->outputs;
      if (const auto found = outputs.find(input); found != outputs.end()) {
        source->unread.erase(input);
        return found->second;
      }
      require(input != source->name || !outputs.empty(), "{}: '{}' is a loss and has no output", where,
              input);
      require(outputs.empty() || outputs.contains(source->name),
              "{}: there is no output '{}'; those of '{}' are '{}'", where, input, source->name,
              fmt::join(source->output_names(), "', '"));
    }
    refuse("{}: no layer or column is named '{}'{}", where, input, suggest(input, readable_names()));
  }

  std::vector<std::string> readable_names() const {
    std::vector<std::string> names;
    for (const Field& field : graph_.schema().fields) {
      const std::string& name = field.group.empty() ? field.name : field.group;
      if (names.empty() || names.back() != name) {
        names.push_back(name);
      }
    }
    for (const Entry& entry : entries_) {
      names.push_back(entry.name);
    }
    return names;
  }

  [[noreturn]] void refuse_cycle(const Entry& entry) const {
    std::string cycle;
    for (auto step = std::find(path_.begin(), path_.end(), &entry); step != path_.end(); ++step) {
      cycle += fmt::format("'{}' reads ", (*step)->name);
    }
    refuse("{}: the layers form a cycle: {}'{}'", entry.options.where("inputs"), cycle, entry.name);
  }

  void build(Entry& entry) {
    if (entry.state == Entry::State::built) {
      return;
    }
    if (entry.state == Entry::State::visiting) {
      refuse_cycle(entry);
    }
    entry.state = Entry::State::visiting;
    path_.push_back(&entry);
    LayerSpec spec{graph_, entry.name, {}, entry.options};
    for (const std::string& input : entry.inputs) {
      const std::vector<Value> members = members_of(input);
      spec.inputs.insert(spec.inputs.end(), members.begin(), members.end());
      if (members.empty()) {
        spec.inputs.push_back(resolve(entry, input));
      }
    }
    require(!spec.inputs.empty(), "{}: a layer needs an input", entry.options.where());
    entry.outputs = loaded_.emplace_back(add_layer(std::move(spec), entry.factory)).outputs;
    entry.unread = entry.output_names();
    path_.pop_back();
    entry.state = Entry::State::built;
  }

  Graph& graph_;
  std::vector<Entry> entries_;
  std::vector<const Entry*> path_;
  std::vector<LoadedLayer> loaded_;
};

}  // namespace

void LayerSpec::expect_inputs(Index count) const {
  require(count_of(inputs) == count, "{}: expected {}, got {}", options.where(), counted(count, "input"),
          inputs.size());
}

Index LayerSpec::sole_input_width() const {
  expect_inputs(1);
  const ValueInfo& input = graph.info(inputs.front());
  require(!input.is_field() || graph.schema().fields[input.field].kind == Field::Kind::numbers,
          "{}: input '{}' is a column of the data, but vectors are needed here", options.where(), input.name);
  return input.width;
}

float LayerSpec::rate(std::string_view key) {
  const auto value = static_cast<float>(options.number(key, 0, {0, 1}));
  require(value < 1, "{}: a rate of 1 would drop everything", options.where(key));
  return value;
}

LoadedLayer add_layer(LayerSpec spec, LayerFactory factory) {
  const std::vector<NodeInfo>& nodes = spec.graph.data().nodes;
  LoadedLayer layer{spec.name, spec.options, spec.inputs, {}, {count_of(nodes)}};
  if (const Value last = factory(spec); last.exists() && spec.outputs.empty()) {
    layer.outputs[spec.name] = last;
  }
  for (const auto& [name, value] : spec.outputs) {
    layer.outputs[fmt::format("{}.{}", spec.name, name)] = value;
  }
  layer.nodes.end = count_of(nodes);
  spec.options.refuse_unknown_keys();
  return layer;
}

std::vector<LoadedLayer> load_layers(Options& job, const LayerRegistry& registry, Graph& graph) {
  return Loader(job, registry, graph).build_all(job.where("layers"));
}

void require_plain_name(std::string_view name, const std::string& where) {
  const auto is_plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '_' || letter == '-';
  };
  require(!name.empty() && std::all_of(name.begin(), name.end(), is_plain),
          "{}: the name '{}' must consist of letters, digits, '_' and '-'", where, name);
}

}  // namespace shoal
