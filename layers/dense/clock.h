#pragma once

#include "shoal/framework/graph_loader.h"

namespace shoal {

// "clock", of a column of times: the cosine and the sine of each time's place in some cycles, such as its
// hour in the day.
Value make_clock(LayerSpec& spec);

}  // namespace shoal
