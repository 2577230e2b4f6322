#pragma once

#include "shoal/engine/ranked_rows.h"
#include "shoal/engine/serving/served_model.h"

namespace shoal {

// Some rows of an exported table. Their slots are their numbers in it.
std::unique_ptr<RankedRows> ranked_rows_of(Device& device, const ServedTable& table, Extent share);

}  // namespace shoal
