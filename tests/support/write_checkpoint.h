#pragma once

#include "shoal/io/checkpoint_folder.h"
#include "shoal/io/checkpoint_writer.h"

namespace shoal {

// Collective. All parts of a save in one call, which ends with `latest` on the step. Returns its folder.
inline std::filesystem::path write_checkpoint(Communicator& group, const std::filesystem::path& folder,
                                              const RunState& state, const std::vector<DenseRecord>& dense,
                                              const std::vector<TableShard>& tables) {
  try {
    checkpoint::Writer writer(group, folder, {state, dense, tables});
    collectively(group, [&] { writer.write_shard(); });
    writer.gather();
    on_first_rank(group, [&] {
      writer.write_manifest();
      checkpoint::publish_draft(folder, writer.step());
    });
    return checkpoint::step_folder(folder, writer.step());
  } catch (const Error&) {
    // The draft may be what filled the disk.
    if (group.rank() == 0) {
      checkpoint::remove_leftovers(folder);
    }
    throw;
  }
}

}  // namespace shoal
