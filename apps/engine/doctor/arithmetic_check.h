#pragma once

#include "shoal/engine/doctor/finding.h"
#include "shoal/framework/device.h"

namespace shoal::doctor {

// Collective. Whether each rank's device runs the BLAS library's kernels and Shoal's own, and gets them
// right.
Finding check_arithmetic(Communicator& ranks, Device& device);

}  // namespace shoal::doctor
