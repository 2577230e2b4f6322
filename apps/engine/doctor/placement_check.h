// Whether the ranks are placed well. These do not communicate.
#pragma once

#include "shoal/engine/doctor/rank_facts.h"

namespace shoal::doctor {

Findings judge_hosts(const Roster& roster);
Findings judge_devices(const Roster& roster);

}  // namespace shoal::doctor
