#pragma once

#include <set>

#include "shoal/engine/saver.h"

namespace shoal {

// The checkpoints of something that its caller trains. It saves into run folders, but only where that buries
// nobody else's work.
class Lineage {
 public:
  // After loading.
  void descend_from(const CheckpointLoader& checkpoint);

  // Collective, and returns when the checkpoint is the folder's `latest`. `keep` is as in a job.
  std::filesystem::path save(const std::filesystem::path& run_folder, Embeddings& embeddings,
                             const Spellings& spellings, Index keep, RunState state,
                             std::vector<DenseRecord> dense = {});

 private:
  std::set<std::int64_t> marks_;  // Each save has one, drawn at random.
};

}  // namespace shoal
