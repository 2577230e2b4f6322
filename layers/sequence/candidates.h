#pragma once

#include "shoal/framework/graph_loader.h"

namespace shoal {

// "candidates": of each input, only the rows of the candidates, side by side.
Value make_candidates(LayerSpec& spec);

// The same for one value, as the node NAME.PART.
Value add_candidates_of(const LayerSpec& spec, std::string_view part, Value x);

}  // namespace shoal
