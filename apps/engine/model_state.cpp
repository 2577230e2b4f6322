#include "shoal/engine/model_state.h"

#include "shoal/engine/dense_state.h"

namespace shoal {

std::filesystem::path save_model(Context& context, Model& model, const ItemNames& names, RunState state,
                                 const std::filesystem::path& folder) {
  std::vector<TableShard> shards;
  for (const Lookup& lookup : model.embeddings().all()) {
    shards.push_back(shard_of(lookup, names, state));
  }
  return write_checkpoint(context.ranks(), folder, state, gather_dense(context, model), shards);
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
