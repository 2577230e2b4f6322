#pragma once

#include "shoal/framework/graph_loader.h"

namespace shoal {

// "target_attention", as in Zhou et al., "Deep Interest Network" (2018). An MLP scores each entry h of a list
// against the row's target t, from [h, t, h - t, h * t]. The output is the entries summed with those weights.
Value make_target_attention(LayerSpec& spec);

}  // namespace shoal
