// Ranks on different hosts may have been given different programs, files or arguments.
#pragma once

#include "shoal/comm/communicator.h"
#include "shoal/engine/job.h"

namespace shoal {

// These are collective, and refuse a rank that differs from the first.

// `what` names it in the message: "--out".
void require_same(Communicator& ranks, std::string_view what, const std::string& mine);

void require_same_keys(Communicator& ranks, const Job& job);
// Those, and of the data files their number, sizes, first and last bytes. Those may lie in other places.
void require_same_job(Communicator& ranks, const Job& job);

}  // namespace shoal
