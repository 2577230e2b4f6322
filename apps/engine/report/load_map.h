#pragma once

#include <vector>

#include "shoal/engine/report/curve.h"
#include "shoal/engine/report/html.h"

namespace shoal::report {

// A heat map of each expert's share of the assignments over the steps, against an even share. Every curve has
// points.
Html load_map(const std::vector<const Curve*>& shares, const Html& run_label);

// What its colours mean.
Html load_map_key();

}  // namespace shoal::report
