// Moves tables into and out of a checkpoint, whatever the number of ranks.
#pragma once

#include "shoal/engine/spellings.h"
#include "shoal/io/checkpoint_loader.h"
#include "shoal/layers/embedding/snapshot.h"

namespace shoal {

// Takes the snapshot, which must be prepared, and returns this rank's part of each table, which reads from
// it. Adds the tables' clocks to `state`. Does not communicate.
std::vector<TableShard> shards_of(Embeddings& embeddings, Snapshot& snapshot, bool changes_only,
                                  const Spellings& spellings, RunState& state);

// Who gets which id of this table.
CheckpointLoader::Owner owner_in(const Lookup& lookup, int ranks);

// Collective. Without `spellings`, it takes only the rows, which is enough to evaluate. Returns a warning if
// the count filter is now of a kind that cannot use what was saved.
std::optional<std::string> load_table(const CheckpointLoader& checkpoint, Lookup& lookup,
                                      Spellings* spellings);

// Reads the vectors that the table's `start_from` names, if any. Does not communicate.
void start_table(Lookup& lookup);

}  // namespace shoal
