#pragma once

#include "shoal/framework/graph_loader.h"

namespace shoal {

struct HeadShape {
  Index heads, key_width, value_width;
};

// The keys `heads`, `attention_dim` and `hidden_dim`, for an input of that width.
HeadShape read_head_shape(LayerSpec& spec, Index width);

// Whether the ranks along the tensor axis can each take as many heads. Warns if there are such ranks, and
// they cannot.
bool splits_heads(Setup& setup, Index heads);

// "hstu": the blocks of Zhai et al., "Actions Speak Louder than Words" (2024), as in their experiments.
//   [u | v | q | k] = silu(norm(x) W)
//   x <- x + drop(u * norm(attention(q, k, v))) O + b
// Block b is the nodes NAME.b.norm, NAME.b.uvqk, NAME.b.mixer and NAME.b.out.
Value make_hstu(LayerSpec& spec);

}  // namespace shoal
