// Moves a table into and out of a checkpoint, whatever the number of ranks. None of this communicates.
#pragma once

#include "shoal/io/checkpoint.h"
#include "shoal/io/events/event_format.h"
#include "shoal/layers/embedding/lookup.h"

namespace shoal {

// This rank's part, to be written while the table does not change. Adds the table's clocks to `state`.
TableShard shard_of(const Lookup& lookup, const ItemNames& names, RunState& state);

// Takes what belongs to this rank. Without `for_training`, only the rows. Returns a warning if the count
// filter is now of a kind that cannot use what was saved.
std::optional<std::string> load_table(const CheckpointReader& checkpoint, Lookup& lookup,
                                      bool for_training = true);

// Reads the vectors that the table's `start_from` names, if any.
void start_table(Lookup& lookup);

}  // namespace shoal
