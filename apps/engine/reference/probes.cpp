#include "shoal/engine/reference/probes.h"

#include <algorithm>

#include "shoal/engine/model.h"
#include "shoal/layers/registry.h"

namespace shoal::reference {
namespace {

constexpr std::string_view kPlainJob = R"(
  data.columns.label = {type = "label"}
  data.columns.tags = {type = "id_list", side = "extra"}
  data.side.extra = {file = "/extra", key = "id", on = "item"}
  tables.item.dim = 8
)";

// With every key that has no default, and other values of those that defaults or bounds follow.
constexpr std::string_view kFullJob = R"(
  checkpoints = {keep = 1, memory_bytes = 1}
  early_stopping.metric = "loss"
  warm_start = {from = "/run", tables = ["item"], layers = ["x"]}
  train = {steps = 1, batch_size = 64}
  eval.batch_size = 1
  mesh = {data = 1, ranks = [0], split_columns = [], split_rows = [], keep_whole = [], cuts = []}
  tables.item = {dim = 12, evict_after = 1, expected_rows = 1, start_from = "/vectors", optimizer = {}}

  [data]
  train = "/train"
  test = "/test"
  cache = "/cache"
  abandon_unfinished = false
  header = true
  multiline = false
  side.extra = {file = "/extra", key = "id", on = "item", multiline = false}

  [data.columns]
  label = {type = "label", positive_from = 1}
  weight = {type = "weight"}
  number = {type = "number", from = ["a", "b"], missing = ["?"]}
  bucket = {type = "bucket", boundaries = [1]}
  id = {type = "id"}
  tags = {type = "id_list", side = "extra", separator = "|"}
  weighted = {type = "id_list", side = "extra", weights_from = "weights"}
  cross = {type = "cross", of = ["id", "bucket"]}
)";

constexpr std::string_view kLayers = R"(layers = [
  {{name = "x", type = "embedding", inputs = ["item"], table = "item"}},
  {{name = "y", type = "relu", inputs = ["x"]}},
  {{name = "picked", type = "{}", inputs = ["y"]}},
  {{name = "logit", type = "linear", inputs = ["picked"], dim = {}}},
  {{name = "loss", {}}},
])";

// A probe gets the first two only if it reads them, as most jobs refuse them.
constexpr std::string_view kFurtherLayers = R"(layers = [
  {{name = "history", type = "embedding", inputs = ["tags"], table = "item", pooling = "none"}},
  {{name = "tokens", type = "assemble", inputs = ["x", "y", "x", "y"]}},
  {{name = "probed", type = "{}", {}}},
])";

std::vector<std::string> settings_for(DataKind data, bool is_full) {
  std::vector<std::string> settings;
  const auto add = [&](bool applies, std::initializer_list<const char*> more) {
    if (applies) {
      settings.insert(settings.end(), more.begin(), more.end());
    }
  };
  const bool has_rows = data == DataKind::rows;
  add(has_rows, {"data.kind=rows", "data.columns.item.type=id", "data.columns.time.type=time"});
  add(has_rows && is_full, {"data.validation=/validation"});
  add(data == DataKind::candidates, {is_full ? "data.candidates=5" : "data.candidates=3"});
  add(data != DataKind::retrieval && is_full, {"eval.group_by=id"});
  add(!has_rows && is_full,
      {"data.max_history=17", "data.validation_from=2024-01-01", "data.test_from=2024-02-01",
       R"(data.columns.bought={type = "label", positive = ["buy"]})",
       R"(data.columns.masked={type = "label", positive_bits = 1})"});
  return settings;
}

Options probe_job(DataKind data, bool is_full) {
  const bool retrieves = data == DataKind::retrieval;
  const std::string layers = fmt::format(
      kLayers, data == DataKind::candidates ? "candidates" : "relu", retrieves ? (is_full ? 12 : 8) : 1,
      retrieves ? R"(type = "sampled_softmax", inputs = ["logit", "next_item"], table = "item")"
                : R"(type = "binary_cross_entropy", inputs = ["logit", "label"])");
  Options job = Options::from_text(layers + std::string(is_full ? kFullJob : kPlainJob), "probe");
  for (const std::string& setting : settings_for(data, is_full)) {
    job.set(setting);
  }
  if (is_full) {
    for (const auto& [key, figure] : Cluster().figures()) {
      job.set(fmt::format("cluster.{}=1", key));
    }
  }
  return job;
}

// The type of each column and layer, by its table.
std::map<std::string, std::string> owner_types(Options job) {
  std::map<std::string, std::string> types;
  Options columns = job.table("data").table("columns");
  for (const std::string& name : columns.keys()) {
    types["data.columns." + name] = columns.table(name).text("type");
  }
  for (Options& layer : job.tables("layers")) {
    types["layers." + layer.text("name")] = layer.text("type");
  }
  return types;
}

// Nothing for a use whose key is itself a name.
std::optional<KeyUse> without_names(KeyUse use) {
  for (const std::string parent : {"tables", "layers", "data.columns", "data.side"}) {
    if (use.table == parent) {
      return {};
    }
    if (is_under(use.table, parent)) {
      const std::size_t end = std::min(use.table.find('.', parent.size() + 1), use.table.size());
      use.table = parent + ".NAME" + use.table.substr(end);
    }
  }
  // It has the same keys, and their values there are its defaults.
  if (use.table == "tables.NAME.optimizer") {
    use.table = "optimizer";
    use.is_optional = use.is_set = true;
    if (use.reading) {
      use.reading->fallback.reset();
    }
  }
  // These are not stored in a job, so no getter is told of them.
  for (const auto& [key, figure] : Cluster().figures()) {
    if (use.table == "cluster" && use.key == key && use.reading) {
      use.reading->fallback = fmt::format("{}", figure);
    }
  }
  return use;
}

// A job's model, declared as for a plan.
class Rehearsal {
 public:
  explicit Rehearsal(Options options)
      : job_(std::move(options)),
        context_(*alone_, *cpu_, {.ranks = ranks_of(job_.mesh)}),
        model_(context_, job_) {
    for (const LoadedLayer& layer : model_.layers()) {
      values_.insert(layer.outputs.begin(), layer.outputs.end());
    }
  }

  // It need not lead to a loss.
  void add(const Options& entry) {
    job_.options.append("layers", entry);
    Options keys = job_.options.tables("layers").back();
    LayerSpec spec{model_.graph(), keys.text("name"), {}, keys};
    for (const std::string& input : keys.texts("inputs")) {
      spec.inputs.push_back(values_.contains(input) ? values_.at(input) : model_.graph().find(input));
      require(spec.inputs.back().exists(), "this job has no '{}'", input);
    }
    values_.merge(add_layer(spec, builtin_layers().at(keys.text("type"))).outputs);
  }

  std::vector<Sighting> sightings() const {
    // A copy, as looking up the types is recorded too.
    const std::vector<KeyUse> uses = recorder_.uses();
    std::map<std::string, std::string> types = owner_types(job_.options);
    const DataKind of_events = job_.data.is_ranking() ? DataKind::candidates : DataKind::retrieval;
    std::vector<Sighting> all;
    for (const KeyUse& use : uses) {
      if (const std::optional<KeyUse> general = without_names(use)) {
        all.push_back({*general, job_.data.rows ? DataKind::rows : of_events, types[use.table], use.table});
      }
    }
    return all;
  }

 private:
  static int ranks_of(const MeshKeys& mesh) {
    return static_cast<int>(std::max<Index>(mesh.data, 1) * mesh.expert * mesh.tensor * mesh.pipeline);
  }

  KeyRecorder recorder_;
  std::unique_ptr<Communicator> alone_ = make_solo_communicator();
  std::unique_ptr<Device> cpu_ = make_cpu_device(1);
  Job job_;
  Context context_;
  Model model_;
  std::map<std::string, Value> values_;
};

// Takes an assignment, as of --set, or an empty text. It refuses what is no valid job.
using Trial = std::function<std::vector<Sighting>(const std::string& assignment)>;

std::vector<std::string> all_values(const KeyReading& reading) {
  if (reading.type == "boolean") {
    return {"true", "false"};
  }
  std::vector<std::string> values;
  values.reserve(reading.choices.size());
  for (const std::string& choice : reading.choices) {
    values.push_back(fmt::format(R"("{}")", choice));
  }
  return values;
}

void add_sightings(const Trial& trial, Probing probing, std::vector<Sighting>& all) {
  const std::vector<Sighting> first = trial("");
  all.insert(all.end(), first.begin(), first.end());
  for (const Sighting& sighting : first) {
    if (probing != Probing::varied || !sighting.use.reading) {
      continue;
    }
    const std::string& table = sighting.table_in_job;
    const std::string key = table.empty() ? sighting.use.key : fmt::format("{}.{}", table, sighting.use.key);
    for (const std::string& value : all_values(*sighting.use.reading)) {
      try {
        std::ranges::move(trial(fmt::format("{}={}", key, value)), std::back_inserter(all));
      } catch (const InputError&) {
        continue;  // It does not go with the probe's other keys.
      }
    }
  }
}

Options changed(Options job, const std::string& assignment) {
  if (!assignment.empty()) {
    job.set(assignment);
  }
  return job;
}

void for_each_probe_job(const std::function<void(DataKind data, bool is_full)>& visit) {
  for (const bool is_full : {false, true}) {
    for (const DataKind data : kDataKinds) {
      visit(data, is_full);
    }
  }
}

// The last of `layers` is the probed one, and the others are there for it to read.
std::vector<Sighting> watch_last_layer(Options job, Options layers) {
  std::vector<Options> entries = layers.tables("layers");
  const std::vector<std::string> inputs = entries.back().texts("inputs");
  std::erase_if(entries, [&](Options entry) {
    return entry.text("name") != "probed" && std::ranges::count(inputs, entry.text("name")) == 0;
  });
  Rehearsal rehearsal(std::move(job));
  for (const Options& entry : entries) {
    rehearsal.add(entry);
  }
  std::vector<Sighting> sightings = rehearsal.sightings();
  std::erase_if(sightings, [](const Sighting& sighting) { return sighting.table_in_job != "layers.probed"; });
  return sightings;
}

}  // namespace

std::vector<Sighting> watch_job(Options job) {
  return Rehearsal(std::move(job)).sightings();
}

std::vector<Sighting> probe_job_keys(Probing probing) {
  std::vector<Sighting> all;
  for_each_probe_job([&](DataKind data, bool is_full) {
    const Trial trial = [&](const std::string& assignment) {
      return watch_job(changed(probe_job(data, is_full), assignment));
    };
    add_sightings(trial, probing, all);
  });
  return all;
}

std::vector<Sighting> probe_layer(const std::string& type, const std::string& entry, Probing probing) {
  const std::string layers = fmt::format(kFurtherLayers, type, entry);
  std::vector<Sighting> all;
  std::string refusal;
  for_each_probe_job([&](DataKind data, bool is_full) {
    const Trial trial = [&](const std::string& assignment) {
      return watch_last_layer(probe_job(data, is_full),
                              changed(Options::from_text(layers, "probe"), assignment));
    };
    try {
      add_sightings(trial, probing, all);
    } catch (const InputError& error) {
      refusal = error.what();  // The layer is not for this kind of data.
    }
  });
  ensure(!all.empty(), "no job takes the probe of type \"{}\" with {}: {}", type, entry, refusal);
  return all;
}

}  // namespace shoal::reference
