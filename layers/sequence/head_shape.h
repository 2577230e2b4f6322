// The heads of attention, as "hstu" and "stu" both have them.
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

}  // namespace shoal
