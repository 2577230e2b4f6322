#pragma once

#include "shoal/comm/world.h"
#include "shoal/engine/doctor/finding.h"

namespace shoal::doctor {

// Collective. Whether the launcher's processes have become one job, of one program on one MPI.
Findings check_launch(const World& world, std::string_view version);

}  // namespace shoal::doctor
