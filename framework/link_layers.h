#pragma once

#include <memory>

#include "shoal/framework/layer.h"

namespace shoal {

// What runs a node that the passes have inserted: a collective, a send or a receive.
std::unique_ptr<Layer> make_link_layer(const NodeInfo& node);

}  // namespace shoal
