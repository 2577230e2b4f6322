#pragma once

#include "shoal/engine/doctor/fabric.h"
#include "shoal/engine/doctor/finding.h"

namespace shoal::doctor {

// Collective. Whether an all-reduce gives the right sums, and an all-to-all, which uses every link, the right
// data.
Finding check_delivery(const Fabric& fabric);

}  // namespace shoal::doctor
