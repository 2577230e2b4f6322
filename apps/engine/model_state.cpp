#include "shoal/engine/model_state.h"

#include "shoal/engine/dense_state.h"

namespace shoal {

std::vector<std::string> load_model(const CheckpointLoader& checkpoint, Model& model, Spellings* spellings) {
  load_dense(checkpoint, model);
  std::vector<std::string> warnings;
  for (Lookup& lookup : model.embeddings().all()) {
    if (const std::optional<std::string> warning = load_table(checkpoint, lookup, spellings)) {
      warnings.push_back(*warning);
    }
  }
  return warnings;
}

}  // namespace shoal
