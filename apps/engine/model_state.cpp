#include "shoal/engine/model_state.h"

#include <algorithm>

namespace shoal {
namespace {

std::vector<DenseRecord> dense_records(Model& model) {
  Device& device = model.graph().device();
  const ParameterStore& store = model.graph().parameters();
  const std::vector<std::string> states = model.optimizer().rule().state_names();
  std::vector<DenseRecord> records;
  for (const Parameter& parameter : store.all()) {
    DenseRecord record{parameter.name, parameter.shape,
                       read_tensor(device, parameter.within(store.values()))};
    for (std::size_t state = 0; state < states.size(); ++state) {
      record.state[states[state]] = read_tensor(device, model.optimizer().state(state, parameter));
    }
    records.push_back(std::move(record));
  }
  return records;
}

TableSchema schema_of(const TableSpec& spec, bool has_names) {
  TableSchema schema{spec.name, spec.dim, {}, has_names};
  for (const std::string& state : spec.rule.state_names()) {
    schema.state.push_back({state, spec.dim});
  }
  return schema;
}

TableShard shard_of(const Table& table, const ItemNames& names) {
  const auto read = [&table, &names](Index first, Index count) {
    HostRows rows = table.read_rows(first, count);
    std::vector<std::string> spellings;
    for (std::size_t i = 0; !names.empty() && i < rows.ids.size(); ++i) {
      const auto name = names.find(rows.ids[i]);
      spellings.push_back(name == names.end() ? std::to_string(rows.ids[i]) : name->second);
    }
    return TableRows{std::move(rows.ids),    std::move(rows.weights),   std::move(rows.state),
                     std::move(rows.counts), std::move(rows.last_seen), std::move(spellings)};
  };
  return {schema_of(table.spec(), !names.empty()), table.size(), read};
}

void load_dense(const CheckpointReader& checkpoint, Model& model) {
  ParameterStore& store = model.graph().parameters();
  const std::vector<std::string> states = model.optimizer().rule().state_names();
  const std::vector<DenseRecord> records = checkpoint.dense();
  for (const Parameter& parameter : store.all()) {
    const auto record = std::find_if(records.begin(), records.end(),
                                     [&](const DenseRecord& saved) { return saved.name == parameter.name; });
    require(record != records.end() && record->shape == parameter.shape,
            "the checkpoint has no parameter '{}' of the shape that its job needs", parameter.name);
    store.assign(parameter, record->values);
    const bool same_state = record->state.size() == states.size() &&
                            std::all_of(states.begin(), states.end(), [&](const std::string& state) {
                              return record->state.contains(state);
                            });
    require(same_state, "optimizer.type: the checkpoint holds the state of another optimizer");
    for (std::size_t state = 0; state < states.size(); ++state) {
      write_tensor(model.graph().device(), model.optimizer().state(state, parameter),
                   record->state.at(states[state]));
    }
  }
}

void load_table(const CheckpointReader& checkpoint, Lookup& lookup) {
  const TableSpec& spec = lookup.table().spec();
  const auto saved = std::find_if(checkpoint.tables().begin(), checkpoint.tables().end(),
                                  [&](const TableSchema& schema) { return schema.name == spec.name; });
  require(saved != checkpoint.tables().end() && saved->dim == spec.dim,
          "the checkpoint has no table '{}' of width {}", spec.name, spec.dim);
  require(*saved == schema_of(spec, saved->has_names),
          "table '{}': the checkpoint holds the state of another type of optimizer", spec.name);
  checkpoint.read_rows(
      spec.name, [&](Id id) { return lookup.owns(id); },
      [&](const TableRows& rows) {
        lookup.table().write_rows({rows.ids, rows.weights, rows.state, rows.counts, rows.last_seen});
      });
}

}  // namespace

std::filesystem::path save_model(Context& context, Model& model, const ItemNames& names,
                                 const RunState& state, const std::filesystem::path& folder) {
  std::vector<TableShard> shards;
  for (const Lookup& lookup : model.embeddings().all()) {
    shards.push_back(shard_of(lookup.table(), names));
  }
  const std::vector<DenseRecord> dense =
      context.is_first() ? dense_records(model) : std::vector<DenseRecord>{};
  return write_checkpoint(context.ranks(), folder, state, dense, shards);
}

void load_model(const CheckpointReader& checkpoint, Model& model) {
  load_dense(checkpoint, model);
  for (Lookup& lookup : model.embeddings().all()) {
    load_table(checkpoint, lookup);
  }
}

}  // namespace shoal
