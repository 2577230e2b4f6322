#pragma once

#include "shoal/engine/early_stopping.h"
#include "shoal/engine/spellings.h"
#include "shoal/io/checkpoint_loader.h"

namespace shoal {

// What a run makes and checks before its data, whose first pass may be long.
struct Outset {
  // Collective. `start` is the checkpoint to go on from, or empty.
  Outset(Context& context, Job& job, const std::filesystem::path& start, bool continues);

  std::optional<RunState> saved() const {
    return checkpoint ? std::optional(checkpoint->state()) : std::nullopt;
  }

  std::unique_ptr<Model> model;
  std::optional<EarlyStopping> stopping;
  std::unique_ptr<CheckpointLoader> checkpoint;
  std::vector<JobChange> changes;  // Since then.
  Spellings spellings;
  std::vector<std::string> notes;  // For the user.
};

}  // namespace shoal
