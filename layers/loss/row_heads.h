#pragma once

#include <functional>

#include "shoal/framework/graph.h"

namespace shoal {

// What evaluation needs of a loss over rows.
struct RowHead {
  enum class Kind : std::uint8_t {
    binary,      // The output is a logit.
    regression,  // The output is a prediction.
    in_batch,    // The outputs are the row's loss, and its item's rank among the batch's, from 1; 0 if it has
                 // none.
  };

  std::string name;
  Kind kind = Kind::binary;
  std::function<Tensor()> outputs;  // After a forward pass, with a row for each token.
  int target_field = -1;            // Of numbers; `in_batch` has none.
  int weight_field = -1;            // Optional.
  float task_weight = 1;            // Its factor in the job's loss.
};

// A service of the graph, to which each such loss adds itself.
using RowHeads = std::vector<RowHead>;

}  // namespace shoal
