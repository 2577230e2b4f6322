#pragma once

#include "shoal/framework/graph_loader.h"
#include "shoal/layers/sequence/masks.h"

namespace shoal {

struct StuConfig {
  Index heads = 1;
  Index key_width = 0;  // Of one head, like the next.
  Index value_width = 0;
  float alpha = 1;
  Index max_length = 1;  // N, by which attention is divided.
  MaskRule mask;
  bool is_target_aware = true;  // False hides the batch's targets from the mask.
  bool has_group_norm = false;
  float dropout_rate = 0;
  bool recomputes = false;  // Keeps only the input and the attention's output for backward.
};

// One block, as a node of its own.
Value add_stu_block(Graph& graph, const std::string& name, Value input, const std::string& where,
                    const StuConfig& config);

Value make_stu(LayerSpec& spec);

}  // namespace shoal
