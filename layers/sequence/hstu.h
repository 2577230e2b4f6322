#pragma once

#include "shoal/framework/graph_loader.h"

namespace shoal {

// "hstu": the blocks of Zhai et al., "Actions Speak Louder than Words" (2024), as in their experiments.
//   [u | v | q | k] = silu(norm(x) W)
//   x <- x + drop(u * norm(attention(q, k, v))) O + b
// Block b is the nodes NAME.b.norm, NAME.b.uvqk, NAME.b.mixer and NAME.b.out.
Value make_hstu(LayerSpec& spec);

}  // namespace shoal
