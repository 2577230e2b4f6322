// What NCCL's version and choice of transports say. Nothing here communicates.
#pragma once

#include <set>

#include "shoal/comm/nccl_log.h"
#include "shoal/engine/doctor/rank_facts.h"

namespace shoal::doctor {

// Of ranks that have GPUs.
Finding judge_nccl_version(const Roster& roster);

// Of one rank's connections of one reach, as "NET/IB + P2P". Empty if it has none.
std::string name_transports(const std::set<NcclConnection>& connections, const Roster& roster, Reach reach);

// Takes that name for each rank. Nothing if there are no links of that reach.
Findings judge_transports(const std::vector<std::string>& transports, const Roster& roster, Reach reach);

}  // namespace shoal::doctor
