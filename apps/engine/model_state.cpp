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
  const ParameterStore& statistics = model.graph().statistics();
  for (const Parameter& statistic : statistics.all()) {
    records.push_back(
        {statistic.name, statistic.shape, read_tensor(device, statistic.within(statistics.values()))});
  }
  return records;
}

const DenseRecord& record_of(const Parameter& parameter, const std::vector<DenseRecord>& records) {
  const auto record = std::ranges::find(records, parameter.name, &DenseRecord::name);
  require(record != records.end() && record->shape == parameter.shape,
          "the checkpoint has no parameter '{}' of the shape that its job needs", parameter.name);
  return *record;
}

void load_dense(const CheckpointReader& checkpoint, Model& model) {
  ParameterStore& store = model.graph().parameters();
  const std::vector<std::string> states = model.optimizer().rule().state_names();
  const std::vector<DenseRecord> records = checkpoint.dense();
  for (const Parameter& parameter : store.all()) {
    const DenseRecord& record = record_of(parameter, records);
    store.assign(parameter, record.values);
    const bool same_state = record.state.size() == states.size() &&
                            std::all_of(states.begin(), states.end(), [&](const std::string& state) {
                              return record.state.contains(state);
                            });
    require(same_state, "optimizer.type: the checkpoint holds the state of another optimizer");
    for (std::size_t state = 0; state < states.size(); ++state) {
      write_tensor(model.graph().device(), model.optimizer().state(state, parameter),
                   record.state.at(states[state]));
    }
  }
  for (const Parameter& statistic : model.graph().statistics().all()) {
    model.graph().statistics().assign(statistic, record_of(statistic, records).values);
  }
}

}  // namespace

std::filesystem::path save_model(Context& context, Model& model, const ItemNames& names, RunState state,
                                 const std::filesystem::path& folder) {
  std::vector<TableShard> shards;
  for (const Lookup& lookup : model.embeddings().all()) {
    shards.push_back(shard_of(lookup, names, state));
  }
  const std::vector<DenseRecord> dense =
      context.is_first() ? dense_records(model) : std::vector<DenseRecord>{};
  return write_checkpoint(context.ranks(), folder, state, dense, shards);
}

std::vector<std::string> load_model(const CheckpointReader& checkpoint, Model& model, Reuse reuse) {
  load_dense(checkpoint, model);
  std::vector<std::string> warnings;
  for (Lookup& lookup : model.embeddings().all()) {
    if (const std::optional<std::string> warning = load_table(checkpoint, lookup, reuse == Reuse::resume)) {
      warnings.push_back(*warning);
    }
  }
  return warnings;
}

}  // namespace shoal
