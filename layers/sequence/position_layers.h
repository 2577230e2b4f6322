#pragma once

#include "shoal/framework/graph_loader.h"

namespace shoal {

Value make_position(LayerSpec& spec);
Value make_timestamp_position(LayerSpec& spec);

}  // namespace shoal
