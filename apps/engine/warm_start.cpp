#include "shoal/engine/warm_start.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "shoal/engine/saved_run.h"
#include "shoal/engine/table_state.h"

namespace shoal {
namespace {

// "NAME", or "NAME=OTHER" for one that the other job called OTHER.
struct Names {
  explicit Names(const std::string& entry)
      : mine(entry.substr(0, entry.find('='))), theirs(entry.substr(entry.find('=') + 1)) {}

  std::string mine;
  std::string theirs;
};

class WarmStarter {
 public:
  WarmStarter(const CheckpointLoader& checkpoint, Model& model, Spellings& spellings)
      : checkpoint_(checkpoint), model_(model), spellings_(spellings) {}

  // Without `must`, these return false for one that does not fit.
  bool take_table(const Names& names, bool must) {
    std::vector<std::string> known;
    for (Lookup& lookup : model_.embeddings().all()) {
      known.push_back(lookup.table().spec().name);
      if (known.back() == names.mine) {
        return fill_table(lookup, names.theirs, must);
      }
    }
    refuse("this job has no table '{}'{}", names.mine, suggest(names.mine, known));
  }

  bool take_layer(const Names& names, bool must) {
    std::vector<Weights> found;
    for (ParameterStore* store : {&model_.graph().parameters(), &model_.graph().statistics()}) {
      for (const Parameter& parameter : store->all()) {
        if (!is_under(parameter.name, names.mine)) {
          continue;
        }
        const std::string name = names.theirs + parameter.name.substr(names.mine.size());
        std::optional<DenseRecord> record = checkpoint_.dense(name);
        if (!record || record->shape != parameter.shape) {
          require(!must, "'{}' has the shape {}, but {}", parameter.name, parameter.shape,
                  record ? fmt::format("the checkpoint's '{}' has {}", name, record->shape)
                         : fmt::format("the checkpoint has no '{}'", name));
          return false;
        }
        found.push_back({store, &parameter, std::move(record->values)});
      }
    }
    require(!must || !found.empty(), "this job has no layer '{}' with weights{}", names.mine,
            suggest(names.mine, layers_with_weights()));
    for (const Weights& weights : found) {
      weights.store->assign(*weights.parameter, weights.values);
    }
    return true;
  }

  std::vector<std::string> layers_with_weights() const {
    std::vector<std::string> names;
    for (const LoadedLayer& layer : model_.layers()) {
      if (std::ranges::any_of(model_.graph().parameters().all(), [&](const Parameter& parameter) {
            return is_under(parameter.name, layer.name);
          })) {
        names.push_back(layer.name);
      }
    }
    return names;
  }

 private:
  struct Weights {
    ParameterStore* store;
    const Parameter* parameter;
    std::vector<float> values;
  };

  bool fill_table(Lookup& lookup, const std::string& name, bool must) {
    const TableSpec& spec = lookup.table().spec();
    const auto saved = std::ranges::find(checkpoint_.tables(), name, &TableSchema::name);
    if (saved == checkpoint_.tables().end() || saved->dim != spec.dim || !spec.start_from.empty()) {
      require(!must || spec.start_from.empty(), "tables.{} has a start_from too", spec.name);
      require(!must, "the checkpoint has no table '{}' of width {}", name, spec.dim);
      return false;
    }
    spellings_.inherit(*saved);
    checkpoint_.read_rows(name, owner_in(lookup, checkpoint_.ranks().size()), [&](const TableRows& rows) {
      write_rows(lookup.table(), {rows.ids, rows.weights});
      spellings_.inherit(rows);
    });
    return true;
  }

  const CheckpointLoader& checkpoint_;
  Model& model_;
  Spellings& spellings_;
};

std::string take_weights(const CheckpointLoader& checkpoint, Job::WarmStart choice, Model& model,
                         Spellings& spellings) {
  WarmStarter starter(checkpoint, model, spellings);
  const bool is_chosen = choice.is_chosen;
  if (!is_chosen) {
    std::ranges::transform(model.table_specs(), std::back_inserter(choice.tables), &TableSpec::name);
    choice.layers = starter.layers_with_weights();
  }
  std::vector<std::string> taken;
  std::vector<std::string> left;
  for (const std::string& entry : choice.tables) {
    (starter.take_table(Names(entry), is_chosen) ? taken : left).push_back("table " + entry);
  }
  for (const std::string& entry : choice.layers) {
    (starter.take_layer(Names(entry), is_chosen) ? taken : left).push_back("layer " + entry);
  }
  require(!taken.empty() || !is_chosen, "no table or layer is chosen");
  require(!taken.empty(), "no table or layer of {} has the name and shape of one in this job",
          checkpoint.folder().string());
  return fmt::format("warm start from {}: {}{}", checkpoint.folder().string(), fmt::join(taken, ", "),
                     left.empty() ? "" : fmt::format("; not taken: {}", fmt::join(left, ", ")));
}

}  // namespace

std::string start_warm(Context& context, const Job::WarmStart& choice, Model& model, Spellings& spellings) {
  try {
    const CheckpointLoader checkpoint(context.ranks(), resolve_checkpoint(context.ranks(), choice.from));
    return take_weights(checkpoint, choice, model, spellings);
  } catch (const InputError& error) {
    refuse("warm_start: {}", error.what());
  }
}

}  // namespace shoal
