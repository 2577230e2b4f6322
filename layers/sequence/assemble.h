#pragma once

#include "shoal/framework/graph_loader.h"

namespace shoal {

// "assemble", of each event's content, its action, and any contextual features: the tokens of
// View::assembled.
Value make_assemble(LayerSpec& spec);

}  // namespace shoal
