#pragma once

#include "shoal/engine/checking/lone_layer.h"

namespace shoal {

// What `check_layer` does with each example, for any layer that takes vectors.
LayerCheck check_passes(const AddLayer& add_layer, const LayerExample& example);

}  // namespace shoal
